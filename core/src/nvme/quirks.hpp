#pragma once

#include <chrono>
#include <cstdint>

namespace sluice::detail::nvme {

struct PciId {
  std::uint16_t vendor = 0;
  std::uint16_t device = 0;
};

/// Where a model of drive departs from the specification, as Linux's and SPDK's drivers have found.
struct Quirks {
  /// It is not ready for its registers straight after VFIO has reset it.
  std::chrono::milliseconds pause_at_start{};
  /// Its status must not be read sooner after it has been disabled.
  std::chrono::milliseconds pause_after_reset{};
  /// It misses a doorbell that is rung sooner after a queue's creation.
  std::chrono::microseconds pause_after_new_queue{};
  /// What it has, if its capabilities claim queues of one entry.
  std::uint32_t true_queue_entries = 0;
  std::uint32_t largest_transfer = ~0U;
  unsigned address_bits = 64;
  /// It heeds a queue's priority whatever the arbitration, and zero is urgent.
  bool needs_medium_priority = false;
  /// It claims NVMe 1.1, but has only the Identify of 1.0.
  bool lacks_namespace_list = false;
  bool may_not_report_shutdown = false;
};

[[nodiscard]] Quirks quirks_of(PciId id);

}  // namespace sluice::detail::nvme
