#pragma once

#include <sluice/kernel/ring_set.hpp>

namespace sluice::detail {

/// Paces one thread's spin-wait, and detects a lost controller. A wait for a ring or for a slow
/// file may legitimately be long, so it times out only if no ring has made progress for the whole
/// timeout.
class Watchdog {
 public:
  SLUICE_FUNCTION explicit Watchdog(const RingSet& set)
      : set_(set), wait_(set.timeout_nanoseconds / checks) {}

  /// Pauses once. Returns false if the controller counts as lost. Before each check for progress it
  /// calls `report`, which may increase a ring's progress counter.
  template <class Report>
  SLUICE_FUNCTION bool pause(const Report& report) {
    if (wait_.pause()) return wait_.is_short() || load_relaxed(&set_.failure->controller_lost) == 0;
    wait_.extend();
    report();
    std::uint32_t progress = 0;
    for (std::uint32_t ring = 0; ring < set_.ring_count; ++ring)
      progress += load_relaxed(&set_.rings[ring].progress);
    idle_checks_ = progress == progress_ ? idle_checks_ + 1 : 0;
    progress_ = progress;
    return idle_checks_ < checks;
  }

  SLUICE_FUNCTION bool pause() {
    return pause([] {});
  }

 private:
  /// The number of checks for progress within one timeout.
  static constexpr std::uint32_t checks = 4;

  const RingSet& set_;
  SpinWait wait_;
  std::uint32_t progress_ = 0;
  std::uint32_t idle_checks_ = 0;
};

}  // namespace sluice::detail
