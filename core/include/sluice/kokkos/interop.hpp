#pragma once

// The one place that maps Kokkos's spaces, streams and versions to Sluice's.

#include <Kokkos_Core.hpp>
#include <type_traits>

#include <sluice/space.hpp>
#include <sluice/stream.hpp>

namespace sluice::detail {

template <class T>
concept KokkosView = Kokkos::is_view<T>::value;

template <class T>
concept ExecutionSpace = Kokkos::is_execution_space<T>::value;

// A memory space with no overload here fails to compile, instead of being treated as host memory.
constexpr Space space_for(std::type_identity<Kokkos::HostSpace>) { return Space::host; }

template <ExecutionSpace Exec>
void fence(const Exec& exec, [[maybe_unused]] const char* label) {
#if KOKKOS_VERSION >= 30500
  exec.fence(label);
#else
  exec.fence();
#endif
}

inline void fence_all([[maybe_unused]] const char* label) {
#if KOKKOS_VERSION >= 30500
  Kokkos::fence(label);
#else
  Kokkos::fence();
#endif
}

/// A host execution space has no stream to wait on, so this overload fences it.
template <ExecutionSpace Exec>
Stream stream_of(const Exec& exec) {
  fence(exec, "sluice: earlier work of a host execution space");
  return {};
}

#ifdef KOKKOS_ENABLE_CUDA
constexpr Space space_for(std::type_identity<Kokkos::CudaSpace>) { return Space::cuda; }
constexpr Space space_for(std::type_identity<Kokkos::CudaHostPinnedSpace>) {
  return Space::cuda_pinned;
}
constexpr Space space_for(std::type_identity<Kokkos::CudaUVMSpace>) { return Space::cuda_managed; }
inline Stream stream_of(const Kokkos::Cuda& exec) {
  return Stream::cuda(exec.cuda_stream(), exec.cuda_device());
}
#endif

#ifdef KOKKOS_ENABLE_HIP
#if KOKKOS_VERSION >= 40000
namespace kokkos_hip = Kokkos;
#else
namespace kokkos_hip = Kokkos::Experimental;
#endif
constexpr Space space_for(std::type_identity<kokkos_hip::HIPSpace>) { return Space::hip; }
constexpr Space space_for(std::type_identity<kokkos_hip::HIPHostPinnedSpace>) {
  return Space::hip_pinned;
}
#if KOKKOS_VERSION >= 30700
constexpr Space space_for(std::type_identity<kokkos_hip::HIPManagedSpace>) {
  return Space::hip_managed;
}
#endif
inline Stream stream_of(const kokkos_hip::HIP& exec) {
  return Stream::hip(exec.hip_stream(), exec.hip_device());
}
#endif

/// Like `stream_of`, but never fences. For callers that only need the device on which to allocate.
template <ExecutionSpace Exec>
Stream place_of(const Exec& exec) {
  if constexpr (std::is_same_v<typename Exec::memory_space, Kokkos::HostSpace>) {
    return {};
  } else {
    return stream_of(exec);
  }
}

/// Calls `visit` with the `std::type_identity` of each memory space that `space_for` supports.
template <class Visit>
void for_each_memory_space(const Visit& visit) {
  visit(std::type_identity<Kokkos::HostSpace>{});
#ifdef KOKKOS_ENABLE_CUDA
  visit(std::type_identity<Kokkos::CudaSpace>{});
  visit(std::type_identity<Kokkos::CudaHostPinnedSpace>{});
  visit(std::type_identity<Kokkos::CudaUVMSpace>{});
#endif
#ifdef KOKKOS_ENABLE_HIP
  visit(std::type_identity<kokkos_hip::HIPSpace>{});
  visit(std::type_identity<kokkos_hip::HIPHostPinnedSpace>{});
#if KOKKOS_VERSION >= 30700
  visit(std::type_identity<kokkos_hip::HIPManagedSpace>{});
#endif
#endif
}

/// A Kokkos Tools region around a public call.
class Region {
 public:
  explicit Region(const char* name) { Kokkos::Profiling::pushRegion(name); }
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region() { Kokkos::Profiling::popRegion(); }
};

}  // namespace sluice::detail

namespace sluice {

/// Returns the Stream of an execution space instance, for the calls that take no Views. A host
/// execution space has no stream, so this function fences it and returns `Stream{}`.
using detail::stream_of;

/// The Space that corresponds to a Kokkos memory space, as in `space_v<Kokkos::CudaSpace>`.
/// @tparam MemorySpace `Kokkos::HostSpace`, or a device, pinned or managed space of CUDA or HIP.
///   Any other space fails to compile.
template <class MemorySpace>
inline constexpr Space space_v = detail::space_for(std::type_identity<MemorySpace>{});

}  // namespace sluice
