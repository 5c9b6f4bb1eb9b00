#pragma once

#include <cstdint>
#include <map>

#include "guest/kmod/exporter.hpp"
#include "support/simulated_gpu.hpp"

namespace sluice::test {

/// The simulated GPU, with its device memory in the test exporter. This GPU serves the `cuda` space
/// of any program that links it.
class PeerGpu : public SimulatedGpu {
 public:
  /// From this offset on, the exporter's memory is verified from outside the guest after power-off.
  static constexpr std::uint64_t verified_offset = 112 << 20;

  static PeerGpu& get();

  /// The mode of future allocations. The variable EXPORTER_MODE sets the initial value.
  exporter_mode mode = EXPORTER_PEER;
  /// Places the next allocation at `verified_offset`, which no other allocation uses.
  bool verify_next = false;

  /// Returns an address at which the CPU can inspect device memory, bypassing the library.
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
