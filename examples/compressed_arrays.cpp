// Writes one array compressed twice: rounded in an output file, and exactly in a checkpoint.

#include <iostream>
#include <sluice/sluice.hpp>

int main(int argc, char** argv) {
  Kokkos::ScopeGuard kokkos(argc, argv);
  Kokkos::View<double***> u("u", 64, 64, 64);
  Kokkos::deep_copy(u, 3.14159265);

  // The docs quote from here.
  sluice::ArrayWriter out("output.h5");
  out.add("u", u).as(sluice::ValueType::float32).keep_bits(10).compressed();
  out.commit();

  sluice::Checkpoint checkpoint("run", {.compress = true});  // loses nothing
  checkpoint.add("u", u);
  // To here.
  checkpoint.save(Kokkos::DefaultExecutionSpace(), 1);
  checkpoint.wait();

  const sluice::StoredArray stored = sluice::ArrayFile("output.h5")["u"];
  Kokkos::View<float**, Kokkos::HostSpace> plane("plane", 64, 64);
  sluice::read(plane, stored.index(0, 7));
  std::cout << "u is stored as " << plane(0, 0) << "\n";
}
