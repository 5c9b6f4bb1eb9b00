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

/// A zeroed, reference-counted View of `count` values that starts on a `buffer_alignment` boundary.
/// It lies on the device of `exec`, which zeroes it in the order of its work.
template <class Value, class MemorySpace = Kokkos::DefaultExecutionSpace::memory_space,
          detail::ExecutionSpace Exec>
Kokkos::View<Value*, MemorySpace> aligned_view(const Exec& exec, const std::string& label,
                                               std::size_t count) {
  detail::require_room(space_v<MemorySpace>, count, sizeof(Value), detail::place_of(exec));
  // The addresses of this many values in a row pass through every remainder that any of them has.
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

/// The same on the default device. On return it is zeroed.
template <class Value, class MemorySpace = Kokkos::DefaultExecutionSpace::memory_space>
Kokkos::View<Value*, MemorySpace> aligned_view(const std::string& label, std::size_t count) {
  const typename MemorySpace::execution_space exec;
  auto view = aligned_view<Value, MemorySpace>(exec, label, count);
  detail::fence(exec, "sluice::aligned_view: it is being zeroed");
  return view;
}

}  // namespace sluice
