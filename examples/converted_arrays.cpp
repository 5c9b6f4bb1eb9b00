// Stores an array of doubles as rounded floats, and reads one plane back as doubles.

#include <iostream>
#include <sluice/sluice.hpp>

int main(int argc, char** argv) {
  Kokkos::ScopeGuard kokkos(argc, argv);
  Kokkos::View<double***> u("u", 10, 64, 64);
  Kokkos::deep_copy(u, 3.14159265);

  sluice::ArrayWriter out("frames.safetensors");
  out.add("u", u).as(sluice::ValueType::float32).keep_bits(10);
  out.commit();

  const sluice::ArrayFile in("frames.safetensors");
  Kokkos::View<double**, Kokkos::HostSpace> frame("frame", 64, 64);
  sluice::read(frame, in["u"].index(0, 7).converted());  // u[7, :, :], as doubles again
  std::cout << frame(0, 0) << " is stored as " << in["u"].type_name() << "\n";
}
