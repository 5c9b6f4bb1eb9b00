#pragma once

#include "drive/drive.hpp"
#include "storage/cache_residency.hpp"

namespace sluice::detail {

/// The planner's view of the machine, for one transfer. The facts are functions instead of values
/// because several cost a system call, and most plans need only a few.
class Facts {
 public:
  Facts(const DriveTraits& drive, const std::string& name) : drive(drive), name(name) {}
  virtual ~Facts() = default;

  const DriveTraits& drive;
  const std::string& name;

  /// The number of CPUs that a copy may use.
  [[nodiscard]] virtual unsigned cpus() = 0;
  /// Whether other requests keep those CPUs busy.
  [[nodiscard]] virtual bool are_cpus_busy() = 0;
  /// The total size of the requests queued behind this one, waiting for a worker or for a stream.
  [[nodiscard]] virtual std::uint64_t bytes_to_follow() = 0;
  [[nodiscard]] virtual CacheResidency cache_residency() = 0;
  /// Whether written data must reach the drive soon anyway: at `commit()`, or when a block device
  /// is closed.
  [[nodiscard]] virtual bool is_bound_for_drive() = 0;

  // The `require_` functions throw `unavailable`, with the reason.
  virtual void require_queues() = 0;
  /// Requires that the drive's queues can access the transfer's GPU memory.
  virtual void require_reach() = 0;
  virtual void require_vendor(bool uncached) = 0;

  [[nodiscard]] virtual Alignment queue_alignment() = 0;
  [[nodiscard]] virtual bool vendor_may_bypass_cache() = 0;
  /// Whether exporting the transfer's GPU memory to a drive could migrate its allocation to the
  /// host.
  [[nodiscard]] virtual bool export_may_migrate() = 0;

  /// Whether a Registration of the file covers the transfer. The next function also requires that
  /// the mapping is pinned for the transfer's GPU.
  [[nodiscard]] virtual bool has_registered_mapping() = 0;
  [[nodiscard]] virtual bool has_pinned_mapping() = 0;
  [[nodiscard]] virtual bool has_any_registered_mapping() = 0;
  /// Whether a Registration covers the transfer's memory.
  [[nodiscard]] virtual bool has_registered_buffer() = 0;
  [[nodiscard]] virtual bool has_lookup_mapping() = 0;
  /// Whether `FaultGuard` protects this thread, so that a load from a truncated mapping is safe.
  [[nodiscard]] virtual bool is_guarded() = 0;
};

/// The methods that earlier plans for the same transfer have tried, and found unavailable.
struct RuledOut {
  bool queues = false;
  /// Rules out the queues only for direct access to the caller's memory.
  bool queues_in_place = false;
  bool registered_mapping = false;
  bool other_mappings = false;
};

}  // namespace sluice::detail
