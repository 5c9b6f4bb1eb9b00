#pragma once

#include <cstdint>
#include <map>

#include "guest/kmod/exporter.hpp"
#include "support/simulated_gpu.hpp"

namespace sluice::test {

/// The simulated GPU, with its device memory in the test exporter. It serves the `cuda` space of
/// any program that links it.
class PeerGpu : public SimulatedGpu {
 public:
  /// From here on, the exporter's memory is compared from outside the guest, after power-off.
  static constexpr std::uint64_t witnessed = 112 << 20;

  static PeerGpu& get();

  /// For memory allocated from now on. The variable EXPORTER_MODE names the first value.
  exporter_mode mode = EXPORTER_PEER;
  /// Puts the next allocation at `witnessed`, where no other goes.
  bool witness_next = false;

  /// Where the CPU can watch device memory, behind the back of the library.
  [[nodiscard]] std::byte* window_on(const void* pointer);

  detail::DmaBuf export_memory(void* pages, std::size_t size) override;

 private:
  PeerGpu();
  std::byte* map_backing(MemoryKind kind, std::size_t size) override;
  void unmap_backing(MemoryKind kind, std::byte* backing, std::size_t size) noexcept override;

  /// Where each allocation ends, by its address in the exporter.
  std::map<std::uint64_t, std::uint64_t> ends_;
};

}  // namespace sluice::test
