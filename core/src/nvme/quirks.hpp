#pragma once

#include <chrono>
#include <cstdint>

namespace sluice::detail::nvme {

struct PciId {
  std::uint16_t vendor = 0;
  std::uint16_t device = 0;
};

/// The ways in which a drive model departs from the specification, as found by the drivers of Linux
/// and SPDK.
struct Quirks {
  /// The delay between a reset by VFIO and the first access to the registers.
  std::chrono::milliseconds pause_at_start{};
  /// The delay between disabling the controller and reading its status.
  std::chrono::milliseconds pause_after_reset{};
  /// The delay after creating a queue. The controller misses a doorbell that is rung sooner.
  std::chrono::microseconds pause_after_new_queue{};
  /// The real maximum queue size, for a controller whose capabilities claim a size of one entry.
  std::uint32_t true_queue_entries = 0;
  std::uint32_t largest_transfer = ~0U;
  unsigned address_bits = 64;
  /// The controller applies queue priorities in every arbitration mode, and priority 0 is urgent.
  bool needs_medium_priority = false;
  /// The controller claims NVMe 1.1, but supports only the Identify command of 1.0.
  bool lacks_namespace_list = false;
  bool may_not_report_shutdown = false;
};

[[nodiscard]] Quirks quirks_of(PciId id);

}  // namespace sluice::detail::nvme
