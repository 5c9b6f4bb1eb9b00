#pragma once

#include <memory>
#include <string>

#include "base/process.hpp"
#include "nvme/controller.hpp"
#include "nvme/software/software_controller.hpp"

namespace sluice::detail::nvme {

[[nodiscard]] std::unique_ptr<Transport> software_transport(SoftwareSettings settings);

/// Starts a software controller, and returns the driver for it. `name` is for error messages.
[[nodiscard]] inline std::shared_ptr<Controller> start_software_controller(
    const std::string& name, SoftwareSettings settings) {
  return make_for_this_process<Controller>(name, software_transport(std::move(settings)));
}

}  // namespace sluice::detail::nvme
