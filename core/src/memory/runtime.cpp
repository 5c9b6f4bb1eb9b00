#include "memory/runtime.hpp"

#include <array>
#include <atomic>

#include "base/fail.hpp"
#include "base/process.hpp"

namespace sluice::detail {
namespace {

constexpr const char* no_export = "this runtime cannot export memory as a dma-buf";

/// A vendor's runtime does not survive a fork, and may hang on the locks that the child inherits.
void require_own_runtime(Backend backend) {
  // Per backend: 1 + the `process_generation` of the process that first used it, or 0.
  static std::array<std::atomic<unsigned>, 3> starters;
  std::atomic<unsigned>& starter = starters.at(static_cast<std::size_t>(backend));
  const unsigned own = process_generation + 1;
  if (starter == 0) starter = own;
  if (starter == own) return;
  fail(ErrorKind::unavailable,
       "the {} backend was used before this process was forked, and a forked child cannot use it",
       to_string(backend));
}

}  // namespace

void Runtime::copy_many(std::span<const Copy> copies, StreamHandle stream) {
  for (const Copy& one : copies) copy(one.to, one.from, one.size, stream);
}

void Runtime::copy_pitched(Direction direction, const PitchedCopy& memory, std::byte* packed,
                           StreamHandle stream) {
  memory.for_each_row([&](std::byte* row, std::size_t before) {
    direction == Direction::read ? copy(row, packed + before, memory.width, stream)
                                 : copy(packed + before, row, memory.width, stream);
  });
}

LoadedKernels Runtime::load_kernels() {
  fail(ErrorKind::unavailable, "this backend has no kernels");
}

void Runtime::require_export() { fail(ErrorKind::unavailable, "{}", no_export); }

DmaBuf Runtime::export_memory(void* /*pages*/, std::size_t /*size*/) {
  fail(ErrorKind::unavailable, "{}", no_export);
}

VendorIo& Runtime::vendor_io() {
  fail(ErrorKind::unavailable, "this backend has no library of its vendor for files");
}

Runtime& runtime_of(Backend backend) {
  if (backend != Backend::host) require_own_runtime(backend);
  return built_in_runtime(backend);
}

}  // namespace sluice::detail
