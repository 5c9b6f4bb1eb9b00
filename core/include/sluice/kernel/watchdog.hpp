#pragma once

#include <sluice/kernel/ring_set.hpp>

namespace sluice::detail {

/// Paces one thread's wait. The queue for a ring, or behind a slow file, may be long; it is too
/// long only when no ring has made progress for the whole timeout.
class Watchdog {
 public:
  SLUICE_FUNCTION explicit Watchdog(const RingSet& set)
      : set_(set), patience_(set.timeout_nanoseconds / looks) {}

  /// False once the controller counts as lost. Now and then, `report` may add to a ring's progress.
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
  static constexpr std::uint32_t looks = 4;

  const RingSet& set_;
  Patience patience_;
  std::uint32_t progress_ = 0;
  std::uint32_t silent_looks_ = 0;
};

}  // namespace sluice::detail
