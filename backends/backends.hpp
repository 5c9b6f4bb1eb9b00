#pragma once

#include <memory>

#include "memory/runtime.hpp"

// Each backend starts its runtime, or throws an `unavailable` error with the reason.
namespace sluice::detail {

std::unique_ptr<Runtime> start_host_runtime();
std::unique_ptr<Runtime> start_cuda_runtime();
std::unique_ptr<Runtime> start_hip_runtime();

}  // namespace sluice::detail
