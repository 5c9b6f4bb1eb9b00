#include "guest/kmod/peer_gpu.hpp"

#include <cstdlib>
#include <string_view>
#include <utility>

#include "base/fail.hpp"
#include "base/sizes.hpp"

namespace sluice::test {
namespace {

[[maybe_unused]] const PeerGpu& installed_before_main = PeerGpu::get();

std::uint64_t offset_of(const std::byte* backing) {
  return static_cast<std::uint64_t>(backing - exporter_memory(EXPORTER_PEER));
}

}  // namespace

PeerGpu& PeerGpu::get() {
  static auto* const gpu = new PeerGpu;
  return *gpu;
}

PeerGpu::PeerGpu() {
  const std::map<std::string_view, exporter_mode> modes{{"system", EXPORTER_SYSTEM},
                                                        {"astray", EXPORTER_ASTRAY},
                                                        {"refusing", EXPORTER_REFUSES_ATTACH}};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is no other thread yet
  if (const char* name = std::getenv("EXPORTER_MODE")) mode = modes.at(name);
  set_mock_runtime(Backend::cuda, *this);
}

std::byte* PeerGpu::window_on(const void* pointer) {
  const std::lock_guard lock(mutex_);
  return backing_of(pointer);
}

detail::DmaBuf PeerGpu::export_memory(void* pages, std::size_t size) {
  // Exports whole exporter pages, so that the importer has to trim both ends.
  const std::uint64_t offset = offset_of(window_on(pages));
  const std::uint64_t address = offset % EXPORTER_BYTES;
  const std::uint64_t lead = address % EXPORTER_PAGE;
  return {export_dma_buf({address - lead, detail::round_up(lead + size, EXPORTER_PAGE),
                          static_cast<std::uint32_t>(offset / EXPORTER_BYTES), 0}),
          lead};
}

std::byte* PeerGpu::map_backing(MemoryKind kind, std::size_t size) {
  if (kind != MemoryKind::device) return SimulatedGpu::map_backing(kind, size);
  const std::lock_guard lock(mutex_);
  if (std::exchange(verify_next, false)) return exporter_memory(mode) + verified_offset;
  std::uint64_t address = EXPORTER_SINK + EXPORTER_PAGE;
  for (const auto& [start, end] : ends_) {
    if (address + size <= start) break;
    address = end;
  }
  if (address + size > verified_offset)
    detail::fail(ErrorKind::runtime, "the test exporter has no room for {} bytes", size);
  ends_[address] = address + detail::round_up(size, EXPORTER_PAGE);
  return exporter_memory(mode) + address;
}

void PeerGpu::unmap_backing(MemoryKind kind, std::byte* backing, std::size_t size) noexcept {
  if (kind != MemoryKind::device) return SimulatedGpu::unmap_backing(kind, backing, size);
  const std::lock_guard lock(mutex_);
  ends_.erase(offset_of(backing) % EXPORTER_BYTES);
}

}  // namespace sluice::test
