#pragma once

#include "drive/drive.hpp"
#include "storage/warmth.hpp"

namespace sluice::detail {

/// What the planner may know of the machine, for one transfer. These are questions and not values,
/// because several cost a system call, and most plans need few of them.
class Facts {
 public:
  Facts(const DriveTraits& drive, const std::string& name) : drive(drive), name(name) {}
  virtual ~Facts() = default;

  const DriveTraits& drive;
  const std::string& name;

  /// The CPUs that a copy may use.
  [[nodiscard]] virtual unsigned cpus() = 0;
  /// Whether other requests keep those CPUs busy.
  [[nodiscard]] virtual bool is_one_of_many() = 0;
  /// Those of the requests that wait behind this one, for a worker or for their streams.
  [[nodiscard]] virtual std::uint64_t bytes_to_follow() = 0;
  [[nodiscard]] virtual Warmth warmth() = 0;
  /// Whether what is written must reach the drive soon anyway: at `commit()`, or at the close of a
  /// block device.
  [[nodiscard]] virtual bool is_bound_for_drive() = 0;

  // These throw `unavailable`, with the cause.
  virtual void require_queues() = 0;
  /// That the queues can reach the transfer's GPU memory.
  virtual void require_reach() = 0;
  virtual void require_vendor(bool uncached) = 0;

  [[nodiscard]] virtual Alignment queue_alignment() = 0;
  [[nodiscard]] virtual bool vendor_may_bypass_cache() = 0;
  /// Whether handing the transfer's GPU memory to a drive could move it, and more, to the host.
  [[nodiscard]] virtual bool export_may_migrate() = 0;

  /// Whether a Registration of the file covers the transfer, and whether it is pinned for its GPU.
  [[nodiscard]] virtual bool holds_mapping() = 0;
  [[nodiscard]] virtual bool holds_pinned_mapping() = 0;
  [[nodiscard]] virtual bool holds_any_mapping() = 0;
  /// Whether a Registration covers the transfer's memory.
  [[nodiscard]] virtual bool holds_buffer() = 0;
  [[nodiscard]] virtual bool has_kept_mapping() = 0;
  /// Whether a load from a page that the file has lost is safe.
  [[nodiscard]] virtual bool is_guarded() = 0;
};

/// The guesses of earlier plans for the same transfer that have proved unavailable.
struct RuledOut {
  bool queues = false;
  /// Only with the caller's own memory.
  bool queues_in_place = false;
  bool held_mapping = false;
  bool other_mappings = false;
};

}  // namespace sluice::detail
