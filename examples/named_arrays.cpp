// Writes an array and an attribute to an HDF5 file, and reads a box of the array back.

#include <iostream>
#include <sluice/sluice.hpp>

int main(int argc, char** argv) {
  Kokkos::ScopeGuard kokkos(argc, argv);
  const auto inner = std::make_pair(2, 66);
  Kokkos::View<double***> u("u", 68, 68, 68);
  Kokkos::deep_copy(u, 1.5);

  sluice::ArrayWriter out("state.h5");  // or .safetensors
  out.add("u", Kokkos::subview(u, inner, inner, inner));
  out.set("time", 0.25);
  out.commit();  // the file appears whole, or not at all

  const sluice::ArrayFile in("state.h5");
  Kokkos::View<double***, Kokkos::LayoutLeft, Kokkos::HostSpace> part("part", 8, 8, 8);
  sluice::read(part, in["u"].at({16, 0, 56}));
  std::cout << "at time " << in.get<double>("time") << ", u is " << part(0, 0, 0) << "\n";
}
