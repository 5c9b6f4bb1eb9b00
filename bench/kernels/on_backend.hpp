#pragma once

#include <Kokkos_Core.hpp>

#include <sluice/space.hpp>

namespace sluice::bench {

inline constexpr int gpu_team_size = 256;
/// Without it, the registers that a cache's miss needs would let few threads run at once.
using ManyThreads = Kokkos::LaunchBounds<gpu_team_size, 4>;

/// Calls `work` with the execution space of a backend for which `why_no_kernels` has no reason.
template <class Work>
auto on_backend(Backend backend, const Work& work) {
  if (backend == Backend::host) return work(Kokkos::DefaultHostExecutionSpace());
  return work(Kokkos::DefaultExecutionSpace());
}

}  // namespace sluice::bench
