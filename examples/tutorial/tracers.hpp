#pragma once

// Tracer particles that drift from hot to cold, in plain Kokkos. Positions are in units of the grid
// spacing, so the cell u(i, j, k) is at the position (i, j, k).

#include <Kokkos_Core.hpp>
#include <iostream>

#include "heat.hpp"

namespace heat {

struct Tracer {
  Kokkos::Array<double, 3> position;
  double temperature;  ///< of the cell that the tracer was last in
};
using Tracers = Kokkos::View<Tracer*>;

/// Makes 10 x 10 x 10 tracers, evenly spaced in the cube.
inline Tracers seed_tracers(const Exec& exec, const Grid& u) {
  Tracers tracers(Kokkos::view_alloc(exec, "tracers"), 1000);
  const int spacing = (u.extent_int(0) - 2) / 10;
  Kokkos::parallel_for(
      Kokkos::RangePolicy<>(exec, 0, tracers.size()), KOKKOS_LAMBDA(int t) {
        const int i = spacing * (1 + t / 100);
        const int j = spacing * (1 + t / 10 % 10);
        const int k = spacing * (1 + t % 10);
        tracers(t) = {{1.0 * i, 1.0 * j, 1.0 * k}, u(i, j, k)};
      });
  return tracers;
}

/// Moves each tracer one time step down the temperature gradient. Tracers stop at the walls.
inline void drift(const Exec& exec, const Tracers& tracers, const Grid& u) {
  const double last = u.extent_int(0) - 2;
  Kokkos::parallel_for(
      Kokkos::RangePolicy<>(exec, 0, tracers.size()), KOKKOS_LAMBDA(int t) {
        auto& position = tracers(t).position;
        const int i = static_cast<int>(position[0]);
        const int j = static_cast<int>(position[1]);
        const int k = static_cast<int>(position[2]);
        const Kokkos::Array<double, 3> slope{u(i + 1, j, k) - u(i - 1, j, k),
                                             u(i, j + 1, k) - u(i, j - 1, k),
                                             u(i, j, k + 1) - u(i, j, k - 1)};
        for (int axis = 0; axis < 3; ++axis) {
          const double moved = position[axis] - 0.0005 * slope[axis];
          position[axis] = moved < 1 ? 1 : moved > last ? last : moved;
        }
        tracers(t).temperature = u(i, j, k);
      });
}

/// Prints the mean temperature of the tracers, which depends on the whole state of the solver.
inline void report(const Exec& exec, const Tracers& tracers) {
  double sum = 0;
  Kokkos::parallel_reduce(
      Kokkos::RangePolicy<>(exec, 0, tracers.size()),
      KOKKOS_LAMBDA(int t, double& part) { part += tracers(t).temperature; }, sum);
  std::cout << "mean tracer temperature: " << sum / tracers.extent_int(0) << "\n";
}

}  // namespace heat
