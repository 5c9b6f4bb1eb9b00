#pragma once

#include <array>

#include <sluice/identity.hpp>

#include "nvme/admin.hpp"

namespace sluice::detail::nvme {

/// The fields that the driver uses from a controller's Identify data (section 5.15).
struct IdentifyData {
  ControllerIdentity identity;
  /// Indexed by `Completion::retry_delay()`.
  std::array<Duration, 4> retry_delays{};
  Duration shutdown_time{};
  bool has_write_cache = true;
};

[[nodiscard]] IdentifyData identify_controller(Admin& admin);

}  // namespace sluice::detail::nvme
