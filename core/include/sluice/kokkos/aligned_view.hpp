#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <utility>

#include <sluice/buffer.hpp>
#include <sluice/error.hpp>
#include <sluice/kokkos/interop.hpp>

namespace sluice {

/// Allocates a zeroed View of rank 1 that starts at a multiple of `buffer_alignment`, so that the
/// path `direct` can use it in place.
///
/// The View is zeroed in the order of the work on `exec`, and the call does not fence.
/// @tparam Value The element type.
/// @tparam MemorySpace The Kokkos memory space.
/// @param exec The execution space instance on whose device the View is allocated.
/// @param label The label of the View.
/// @param count The number of elements.
/// @return A reference-counted subview of a slightly larger allocation.
/// @throws sluice::Error `out_of_memory` if the size overflows, is more managed memory than the GPU
///   has free, or is more pinned memory than the control group allows. Kokkos reports any other
///   failure to allocate with its own exception.
/// @throws sluice::Error `invalid_argument` if no element of this size can start at an aligned
///   address.
template <class Value, class MemorySpace = Kokkos::DefaultExecutionSpace::memory_space,
          detail::ExecutionSpace Exec>
Kokkos::View<Value*, MemorySpace> aligned_view(const Exec& exec, const std::string& label,
                                               std::size_t count) {
  detail::require_room(space_v<MemorySpace>, count, sizeof(Value), detail::place_of(exec));
  // Modulo the alignment, the addresses of consecutive elements repeat with this period. So if any
  // element is aligned, one of the first `spare` is.
  constexpr std::size_t spare = buffer_alignment / std::gcd(sizeof(Value), buffer_alignment);
  const Kokkos::View<Value*, MemorySpace> whole(Kokkos::view_alloc(exec, label), count + spare);
  for (std::size_t first = 0; first < spare; ++first) {
    if (reinterpret_cast<std::uintptr_t>(whole.data() + first) % buffer_alignment == 0) {
      return Kokkos::subview(whole, std::make_pair(first, first + count));
    }
  }
  throw Error(ErrorKind::invalid_argument,
              "no value of the View '" + label +
                  "' starts on a page boundary; use a smaller value type, or a sluice::Buffer");
}

/// Like the overload that takes an execution space instance, but uses the default instance of
/// `MemorySpace`'s execution space. It fences that instance, so the View is zeroed when the call
/// returns.
/// @param label The label of the View.
/// @param count The number of elements.
template <class Value, class MemorySpace = Kokkos::DefaultExecutionSpace::memory_space>
Kokkos::View<Value*, MemorySpace> aligned_view(const std::string& label, std::size_t count) {
  const typename MemorySpace::execution_space exec;
  auto view = aligned_view<Value, MemorySpace>(exec, label, count);
  detail::fence(exec, "sluice::aligned_view: it is being zeroed");
  return view;
}

}  // namespace sluice
