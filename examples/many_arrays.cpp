// Reads several arrays from different offsets of one file, in a single request.

#include <iostream>
#include <sluice/sluice.hpp>
#include <vector>

int main(int argc, char** argv) {
  Kokkos::ScopeGuard kokkos(argc, argv);
  const Kokkos::DefaultExecutionSpace exec;
  sluice::Storage file("weights.bin");
  Kokkos::View<float*> bias("bias", 4), matrix("matrix", 1024);

  const std::vector<sluice::Segment> parts{{sluice::span_of(matrix), 4096},
                                           {sluice::span_of(bias), 8}};
  const sluice::Receipt receipt = sluice::read_segments(exec, parts, file);
  const auto seen = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), bias);
  std::cout << receipt.bytes() << " bytes; the bias starts with " << seen(0) << "\n";
}
