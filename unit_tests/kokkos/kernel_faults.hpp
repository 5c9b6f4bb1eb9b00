#pragma once

#include <cstdint>

// Injects faults into a reader's software controller, from files that a device compiler builds.
namespace sluice::test {

enum class ControllerFault { none, media_error, stall, wrong_command_id };

/// The functions below act on the controller that is created next.
void make_next_controller_faulty();
void inject(ControllerFault fault, std::uint32_t after);
[[nodiscard]] bool is_controller_enabled();

}  // namespace sluice::test
