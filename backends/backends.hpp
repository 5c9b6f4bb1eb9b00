#pragma once

#include <memory>

#include "memory/runtime.hpp"

// Each function starts a backend's runtime, or throws `unavailable` with the reason.
namespace sluice::detail {

std::unique_ptr<Runtime> start_host_runtime();
std::unique_ptr<Runtime> start_cuda_runtime();
std::unique_ptr<Runtime> start_hip_runtime();

}  // namespace sluice::detail
