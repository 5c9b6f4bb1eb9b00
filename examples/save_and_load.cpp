#include <iostream>
#include <sluice/sluice.hpp>

int main(int argc, char** argv) {
  Kokkos::ScopeGuard kokkos(argc, argv);
  Kokkos::View<float**> u("u", 300, 200);  // any memory space and layout
  sluice::save("u.npy", u);                // or .h5, or .safetensors
  const auto v = sluice::load<Kokkos::View<float**>>("u.npy");
  std::cout << v.extent(0) << " by " << v.extent(1) << "\n";
}
