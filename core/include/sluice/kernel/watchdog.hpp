#pragma once

#include <sluice/kernel/ring_set.hpp>

namespace sluice::detail {

/// Paces one thread's spin-wait, and detects a lost controller. A wait for a ring or for a slow
/// file may legitimately be long, so it times out only if no ring has made progress for the whole
/// timeout.
class Watchdog {
 public:
  SLUICE_FUNCTION explicit Watchdog(const RingSet& set)
      : set_(set), patience_(set.timeout_nanoseconds / looks) {}

  /// Pauses once. Returns false if the controller counts as lost. Before each check for progress it
  /// calls `report`, which may increase a ring's progress counter.
  template <class Report>
  SLUICE_FUNCTION bool pause(const Report& report) {
    if (patience_.pause())
      return patience_.is_fresh() || load_relaxed(&set_.failure->controller_lost) == 0;
    patience_.extend();
    report();
    std::uint32_t progress = 0;
    for (std::uint32_t ring = 0; ring < set_.ring_count; ++ring)
      progress += load_relaxed(&set_.rings[ring].progress);
    silent_looks_ = progress == progress_ ? silent_looks_ + 1 : 0;
    progress_ = progress;
    return silent_looks_ < looks;
  }

  SLUICE_FUNCTION bool pause() {
    return pause([] {});
  }

 private:
  /// The number of checks for progress within one timeout.
  static constexpr std::uint32_t looks = 4;

  const RingSet& set_;
  Patience patience_;
  std::uint32_t progress_ = 0;
  std::uint32_t silent_looks_ = 0;
};

}  // namespace sluice::detail
