#pragma once

#include <Kokkos_Core.hpp>

#include <sluice/space.hpp>

namespace sluice::bench {

inline constexpr int gpu_team_size = 256;
/// Launch bounds that cap register use. Otherwise the registers for handling a cache miss would
/// limit occupancy.
using ManyThreads = Kokkos::LaunchBounds<gpu_team_size, 4>;

/// Calls `work` with the execution space of `backend`. The caller must have checked
/// `why_no_kernels`.
template <class Work>
auto on_backend(Backend backend, const Work& work) {
  if (backend == Backend::host) return work(Kokkos::DefaultHostExecutionSpace());
  return work(Kokkos::DefaultExecutionSpace());
}

}  // namespace sluice::bench
