// Writes a wave that travels along x as output for ParaView and xarray.
//
//   sluice_example_series [FIRST_STEP [LAST_STEP]]

#include <cmath>
#include <sluice/sluice.hpp>
#include <string>

namespace {

using Axis = Kokkos::View<double*>;

Axis evenly_spaced(int count, double spacing) {
  Axis axis("axis", count);
  Kokkos::parallel_for(
      count, KOKKOS_LAMBDA(int i) { axis(i) = spacing * i; });
  return axis;
}

void advance(const Kokkos::View<double***>& rho, const Axis& x, const Axis& y, const Axis& z,
             double time) {
  Kokkos::parallel_for(
      Kokkos::MDRangePolicy<Kokkos::Rank<3>>(
          {0, 0, 0}, {rho.extent_int(0), rho.extent_int(1), rho.extent_int(2)}),
      KOKKOS_LAMBDA(int i, int j, int k) {
        rho(i, j, k) = 3 + sin(x(i) - time) * (1 + y(j) / 4) + z(k) / 2;
      });
}

}  // namespace

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const std::uint64_t first = argc > 1 ? std::stoull(argv[1]) : 0;
  const std::uint64_t last = argc > 2 ? std::stoull(argv[2]) : 40;
  const Kokkos::DefaultExecutionSpace exec;
  const Axis x = evenly_spaced(64, 0.125);
  const Axis y = evenly_spaced(32, 0.125);
  const Axis z = evenly_spaced(16, 0.125);
  const Kokkos::View<double***> rho("rho", 64, 32, 16);

  // The docs quote from here.
  sluice::Series series("out/flow");
  series.coordinate("x", x).set("units", "m");
  series.coordinate("y", y).set("units", "m");
  series.coordinate("z", z).set("units", "m");
  series.add("rho", rho)
      .as(sluice::ValueType::float32)
      .keep_bits(10)
      .compressed()
      .dimensions({"x", "y", "z"})
      .set("units", "kg m-3");
  for (std::uint64_t step = first; step <= last; ++step) {
    const double time = 0.05 * static_cast<double>(step);
    advance(rho, x, y, z, time);
    if (step % 10 == 0) series.write(exec, step, time);
  }
  series.wait();
  // To here.
}
