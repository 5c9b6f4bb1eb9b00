#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace sluice::bench {

/// Measures how much time other programs or a hypervisor take on this process's CPUs, starting at
/// construction.
class OtherLoad {
 public:
  /// A description for the user, if the load was high enough to affect the figures.
  [[nodiscard]] std::optional<std::string> disturbance() const;

 private:
  [[nodiscard]] static double seconds_so_far();

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double before_ = seconds_so_far();
};

[[nodiscard]] double process_cpu_seconds();

}  // namespace sluice::bench
