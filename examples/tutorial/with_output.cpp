#include <iostream>
#include <numeric>
#include <sluice/sluice.hpp>
#include <string>
#include <vector>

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
  const auto position = sluice::member(tracers, &heat::Tracer::position);
  const auto temperature = sluice::member(tracers, &heat::Tracer::temperature);

  sluice::Checkpoint checkpoint("run");
  checkpoint.add("u", heat::interior(u));
  checkpoint.add("position", position);
  checkpoint.add("temperature", temperature);
  std::uint64_t step = checkpoint.restore(exec).value_or(0);
  std::cout << "starting at step " << step << std::endl;

  sluice::Series series("out/heat");
  std::vector<double> axis(n);
  std::iota(axis.begin(), axis.end(), 1.0);  // the interior cells are at 1, 2, ..., n
  for (const char* name : {"x", "y", "z"}) series.coordinate(name, axis).set("units", "mm");
  series.add("u", heat::interior(u))
      .dimensions({"x", "y", "z"})
      .as(sluice::ValueType::float32)
      .keep_bits(10)
      .compressed()
      .set("units", "degC");
  series.points("position", position, sluice::concatenated);
  series.add("temperature", temperature, sluice::concatenated);

  const double dt = 0.125;
  series.write(exec, step, dt * static_cast<double>(step));  // the initial or restored state
  while (step < steps) {
    heat::advance(exec, u, scratch);
    heat::drift(exec, tracers, u);
    ++step;
    if (step % 50 == 0) series.write(exec, step, dt * static_cast<double>(step));
    if (step % 100 == 0) checkpoint.save(exec, step);
  }
  series.wait();
  checkpoint.wait();
  heat::report(exec, tracers);
}
