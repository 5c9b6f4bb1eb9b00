// Reads a file into a View, and names the route that the bytes took.

#include <iostream>
#include <sluice/sluice.hpp>

int main(int argc, char** argv) {
  Kokkos::ScopeGuard kokkos(argc, argv);
  sluice::Storage file("weights.bin");
  Kokkos::View<float*> weights("weights", file.size() / sizeof(float));  // any memory space
  sluice::Receipt receipt = sluice::read(weights, file);
  std::cout << receipt.bytes() << " bytes by " << to_string(receipt.route().value()) << "\n";
}
