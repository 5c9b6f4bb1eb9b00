#pragma once

#include <Kokkos_Core.hpp>

#include <sluice/space.hpp>

namespace sluice::bench {

/// Calls `work` with the execution space of a backend for which `why_no_kernels` has no reason.
template <class Work>
auto on_backend(Backend backend, const Work& work) {
  if (backend == Backend::host) return work(Kokkos::DefaultHostExecutionSpace());
  return work(Kokkos::DefaultExecutionSpace());
}

}  // namespace sluice::bench
