#pragma once

#include <gtest/gtest.h>

#include <Kokkos_Core.hpp>

namespace sluice::test {

template <class Exec, class Memory>
struct On {
  using execution_space = Exec;
  using memory_space = Memory;
};

using Places = testing::Types<
#if defined(KOKKOS_ENABLE_CUDA)
    On<Kokkos::Cuda, Kokkos::CudaSpace>, On<Kokkos::Cuda, Kokkos::CudaHostPinnedSpace>,
    On<Kokkos::Cuda, Kokkos::CudaUVMSpace>,
#elif defined(KOKKOS_ENABLE_HIP) && KOKKOS_VERSION >= 40000
    On<Kokkos::HIP, Kokkos::HIPSpace>, On<Kokkos::HIP, Kokkos::HIPHostPinnedSpace>,
    On<Kokkos::HIP, Kokkos::HIPManagedSpace>,
#endif
    On<Kokkos::DefaultHostExecutionSpace, Kokkos::HostSpace>>;

}  // namespace sluice::test
