#pragma once

#include <array>

#include <sluice/identity.hpp>

#include "nvme/admin.hpp"

namespace sluice::detail::nvme {

/// All that the driver takes from a controller's Identify data (5.15).
struct Identified {
  ControllerIdentity identity;
  /// By a completion's `retry_delay()`.
  std::array<Duration, 4> retry_delays{};
  Duration shutdown_time{};
  bool has_write_cache = true;
};

[[nodiscard]] Identified identify_controller(Admin& admin);

}  // namespace sluice::detail::nvme
