// Writes and reads a matrix through plain pointers, without Kokkos.

#include <iostream>
#include <sluice/core.hpp>
#include <vector>

int main() {
  // The docs quote from here.
  std::vector<float> values{0, 1, 2, 3, 4, 5};
  sluice::SpanWriter out("matrix.npy");
  out.add("matrix", {values.data(), sluice::Space::host, {2, 3}});  // or any other space
  out.commit();

  const sluice::ArraySpan by_columns(values.data(), sluice::Space::host, {2, 3}, {1, 2});
  sluice::read(by_columns, sluice::ArrayFile("matrix.npy").only_array());
  std::cout << "the first column is " << values[0] << ", " << values[1] << "\n";
}
