// A breadth-first search of a graph whose edges stay in their file.

#include <iostream>
#include <sluice/sluice.hpp>

int main(int argc, char** argv) {
  Kokkos::ScopeGuard kokkos(argc, argv);
  const sluice::ArrayFile graph("graph.h5");
  const auto starts = sluice::load<Kokkos::View<std::int64_t*>>(graph["starts"]);
  sluice::CachedArray<int> edges(Kokkos::DefaultExecutionSpace(), graph["targets"]);
  const auto targets = edges.handle();

  Kokkos::View<int*> levels("levels", starts.size() - 1);  // 0 until a vertex is reached
  Kokkos::deep_copy(Kokkos::subview(levels, 0), 1);
  for (int level = 1, frontier = 1; frontier > 0; ++level) {
    Kokkos::parallel_reduce(
        levels.size(),
        KOKKOS_LAMBDA(int vertex, int& count) {
          if (levels(vertex) != level) return;
          ++count;
          for (auto edge = starts(vertex); edge < starts(vertex + 1); ++edge)
            Kokkos::atomic_compare_exchange(&levels(targets(edge)), 0, level + 1);
        },
        frontier);
  }
  std::cout << edges.finish().bytes() << " bytes of edges were read\n";
  sluice::save("levels.npy", levels);
}
