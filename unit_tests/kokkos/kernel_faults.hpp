#pragma once

#include <cstdint>

// Reaches a reader's software controller, for files that a device compiler builds.
namespace sluice::test {

enum class ControllerFault { none, media_error, stall, wrong_command_id };

/// The calls below are about that controller.
void make_next_controller_faulty();
void inject(ControllerFault fault, std::uint32_t after);
[[nodiscard]] bool is_controller_enabled();

}  // namespace sluice::test
