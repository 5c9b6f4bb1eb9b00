#pragma once

#include <optional>

#include "memory/device.hpp"
#include "memory/fault_guard.hpp"
#include "storage/stale_pin_detector.hpp"

namespace sluice::detail {

/// A mapping of a range of a file, which is pinned unless `runtime` is the host's. The file may
/// change at any time, so a copy from the mapping is valid only if `is_intact` or
/// `is_pinning_intact` returns true afterwards.
struct FileMapping {
  /// A mapping that one request pins for itself is no older than the request, so it needs no
  /// `StalePinDetector`.
  enum class Lifetime { one_request, persistent };

  FileMapping(Volume& volume, Extent range, Device device, Lifetime lifetime);
  /// Creates a mapping for the CPU only. Pages are not populated, but fault in at their first load.
  FileMapping(Volume& volume, Extent range);

  /// Returns the address of the byte at a file offset.
  [[nodiscard]] std::byte* at(std::uint64_t offset) const {
    return pages.data() + (offset - extent.offset);
  }
  /// Whether all of the CPU's loads from `range` have read the file's pages, and no substituted
  /// zeros.
  [[nodiscard]] bool is_intact(Extent range) const {
    return !guard.has_faulted_before(at(range.end()));
  }
  /// Whether the pinned pages of `range` are still the file's current pages.
  [[nodiscard]] bool is_pinning_intact(Extent range) const {
    return is_intact(range) &&
           stale_pin_detector->has_all_pages({range.offset - extent.offset, range.size});
  }

  Extent extent;
  Pages pages;
  FaultGuard guard;
  Runtime* runtime;
  std::optional<StalePinDetector> stale_pin_detector;
  std::optional<Pinning> pinning;
};

}  // namespace sluice::detail
