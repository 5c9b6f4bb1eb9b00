// Reads a file, doubles its values and writes the result. The host does not wait between the steps.

#include <iostream>
#include <sluice/sluice.hpp>

int main(int argc, char** argv) {
  Kokkos::ScopeGuard kokkos(argc, argv);
  const Kokkos::DefaultExecutionSpace exec;
  sluice::Storage in("weights.bin"), out("doubled.bin", sluice::Mode::replace);
  Kokkos::View<float*> w("w", in.size() / sizeof(float));

  sluice::Request read = sluice::enqueue_read(exec, w, in);
  Kokkos::parallel_for(
      Kokkos::RangePolicy<>(exec, 0, w.size()), KOKKOS_LAMBDA(std::size_t i) { w(i) *= 2; });
  sluice::Request written = sluice::enqueue_write(exec, out, w);

  read.wait();  // throws if the read failed
  std::cout << written.wait().bytes() << " bytes doubled\n";
  out.commit();
}
