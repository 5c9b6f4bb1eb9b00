#include <string>

#include "heat.hpp"
#include "tracers.hpp"

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const std::uint64_t steps = argc > 1 ? std::stoull(argv[1]) : 400;
  const Kokkos::DefaultExecutionSpace exec;
  const int n = 64;
  const heat::Grid u("u", n + 2, n + 2, n + 2);  // with one layer of ghost cells
  const heat::Grid scratch("scratch", n, n, n);
  heat::begin(exec, u);
  const heat::Tracers tracers = heat::seed_tracers(exec, u);

  for (std::uint64_t step = 0; step < steps; ++step) {
    heat::advance(exec, u, scratch);
    heat::drift(exec, tracers, u);
  }
  heat::report(exec, tracers);
}
