// Saves the interior of a grid without its ghost cells, and reads it into a second grid.

#include <iostream>
#include <sluice/sluice.hpp>

int main(int argc, char** argv) {
  Kokkos::ScopeGuard kokkos(argc, argv);
  const auto inner = std::make_pair(2, 66);
  Kokkos::View<double***> u("u", 68, 68, 68), v("v", 68, 68, 68);
  Kokkos::deep_copy(u, 1.0);

  sluice::Storage out("u.bin", sluice::Mode::replace);
  sluice::write(out, Kokkos::subview(u, inner, inner, inner));
  out.commit();  // the file appears whole, or not at all

  sluice::Storage in("u.bin");
  sluice::read(Kokkos::subview(v, inner, inner, inner), in);
  const auto seen = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), v);
  std::cout << in.size() << " bytes; in " << seen(2, 2, 2) << ", out " << seen(1, 2, 2) << "\n";
}
