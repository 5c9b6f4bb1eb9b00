#pragma once

#include <optional>

#include "memory/device.hpp"
#include "memory/fault_guard.hpp"
#include "storage/pin_witness.hpp"

namespace sluice::detail {

/// A range of a file, mapped, and pinned unless `runtime` is the host's. The file may change under
/// it at any time, so a copy from it counts only if the mapping is found sound afterwards.
struct HeldMapping {
  /// What one request pins for itself cannot be older than that request, and needs no witness.
  enum class Life { one_request, lasting };

  HeldMapping(Volume& volume, Extent range, Device device, Life life);
  /// For the CPU alone. Nothing is read ahead: a page is mapped when it is first loaded from.
  HeldMapping(Volume& volume, Extent range);

  /// Where the byte at an offset of the file is.
  [[nodiscard]] std::byte* at(std::uint64_t offset) const {
    return pages.data() + (offset - extent.offset);
  }
  /// Whether the CPU's loads from `range` have all found the file's own pages.
  [[nodiscard]] bool is_sound(Extent range) const { return !guard.spoils(at(range.end())); }
  /// Whether the pages of `range` that were pinned are the file's right now.
  [[nodiscard]] bool is_pinned_soundly(Extent range) const {
    return is_sound(range) && witness->vouches_for({range.offset - extent.offset, range.size});
  }

  Extent extent;
  Pages pages;
  FaultGuard guard;
  Runtime* runtime;
  std::optional<PinWitness> witness;
  std::optional<Pinning> pinning;
};

}  // namespace sluice::detail
