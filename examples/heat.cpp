// The heat equation in a cube. If you kill the program and start it again, it resumes from its last
// checkpoint and ends with the same result.
//
//   sluice_example_heat [STEPS]

#include <iostream>
#include <sluice/sluice.hpp>
#include <string>

#include "tutorial/heat.hpp"

int main(int argc, char** argv) {
  Kokkos::ScopeGuard kokkos(argc, argv);
  const std::uint64_t steps = argc > 1 ? std::stoull(argv[1]) : 1000;
  const Kokkos::DefaultExecutionSpace exec;
  heat::Grid u("u", heat::side + 2, heat::side + 2, heat::side + 2);
  heat::Grid scratch("scratch", heat::side, heat::side, heat::side);
  heat::begin(exec, u);

  // The docs quote from here.
  sluice::Checkpoint checkpoint("run");
  checkpoint.add("u", heat::interior(u));
  std::uint64_t step = checkpoint.restore(exec).value_or(0);
  std::cout << "starting at step " << step << std::endl;
  while (step < steps) {
    heat::advance(exec, u, scratch);
    if (++step % 10 == 0) checkpoint.save(exec, step);
  }
  checkpoint.wait();
}
