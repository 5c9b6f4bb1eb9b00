#include "host/host_runtime.hpp"

#include <cstring>

#include "backends.hpp"

namespace sluice::detail {

void* HostRuntime::allocate(MemoryKind /*kind*/, std::size_t size) {
  Pages pages = Pages::anonymous(size);
  void* memory = pages.data();
  const auto lock = lock_against_fork();
  allocations_.emplace(memory, std::move(pages));
  return memory;
}

void HostRuntime::release(MemoryKind /*kind*/, void* memory) noexcept {
  auto lock = lock_against_fork();
  const auto released = allocations_.extract(memory);
  // Unlock before the pages are unmapped, which is slow for a large allocation.
  lock.unlock();
}

void HostRuntime::copy(void* to, const void* from, std::size_t size, StreamHandle /*stream*/) {
  std::memcpy(to, from, size);
}

void HostRuntime::fill(void* memory, std::byte value, std::size_t size, StreamHandle /*stream*/) {
  std::memset(memory, std::to_integer<int>(value), size);
}

std::unique_ptr<Runtime> start_host_runtime() { return std::make_unique<HostRuntime>(); }

}  // namespace sluice::detail
