#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace sluice::bench {

/// Watches how much of this process's CPUs other programs, or a hypervisor, take from now on.
class OtherLoad {
 public:
  /// A clause for the user, if it has been enough to change the figures.
  [[nodiscard]] std::optional<std::string> disturbance() const;

 private:
  [[nodiscard]] static double seconds_so_far();

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double before_ = seconds_so_far();
};

[[nodiscard]] double process_cpu_seconds();

}  // namespace sluice::bench
