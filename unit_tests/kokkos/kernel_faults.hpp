#pragma once

#include <cstdint>

#include <sluice/kernel/kernel_service.hpp>

// Reaches a reader's software controller, for files that a device compiler builds.
namespace sluice::test {

enum class ControllerFault { none, media_error, stall, drop_completions, wrong_command_id };

void inject(const detail::KernelService& service, ControllerFault fault, std::uint32_t after);
[[nodiscard]] bool is_enabled(const detail::KernelService& service);

}  // namespace sluice::test
