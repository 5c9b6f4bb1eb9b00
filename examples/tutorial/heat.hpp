#pragma once

// An explicit solver for the heat equation in a cube, in plain Kokkos. The tutorial and the heat
// examples share it. A grid has one layer of ghost cells, which are zero at the cube's walls.

#include <Kokkos_Core.hpp>
#include <utility>

namespace heat {

/// The cells along each edge of the cube in the examples heat and heat_on_ranks.
inline constexpr int side = 30;

using Grid = Kokkos::View<double***>;
using Exec = Kokkos::DefaultExecutionSpace;

/// The subview of `u` that leaves out the ghost cells.
inline auto interior(const Grid& u) {
  const auto inner = [&](int axis) { return std::make_pair(1, u.extent_int(axis) - 1); };
  return Kokkos::subview(u, inner(0), inner(1), inner(2));
}

inline auto inner_cells(const Exec& exec, const Grid& u) {
  return Kokkos::MDRangePolicy<Kokkos::Rank<3>>(
      exec, {1, 1, 1}, {u.extent_int(0) - 1, u.extent_int(1) - 1, u.extent_int(2) - 1});
}

/// Sets the initial temperatures. If `u` is one rank's box of the cube, `start` is the position of
/// that box.
inline void begin(const Exec& exec, const Grid& u, Kokkos::Array<int, 3> start = {}) {
  Kokkos::parallel_for(
      inner_cells(exec, u), KOKKOS_LAMBDA(int i, int j, int k) {
        u(i, j, k) = (start[0] + i) + 2 * (start[1] + j) + 4 * (start[2] + k);
      });
}

/// Takes one time step. `scratch` has the extents of the interior of `u`.
inline void advance(const Exec& exec, const Grid& u, const Grid& scratch) {
  Kokkos::parallel_for(
      inner_cells(exec, u), KOKKOS_LAMBDA(int i, int j, int k) {
        scratch(i - 1, j - 1, k - 1) =
            0.25 * u(i, j, k) + 0.125 * (u(i - 1, j, k) + u(i + 1, j, k) + u(i, j - 1, k) +
                                         u(i, j + 1, k) + u(i, j, k - 1) + u(i, j, k + 1));
      });
  Kokkos::deep_copy(exec, interior(u), scratch);
}

}  // namespace heat
