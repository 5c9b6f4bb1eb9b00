// Looks up rows in a table of embeddings that may be larger than the GPU's memory.

#include <iostream>
#include <sluice/sluice.hpp>

int main(int argc, char** argv) {
  Kokkos::ScopeGuard kokkos(argc, argv);
  const Kokkos::DefaultExecutionSpace exec;
  const sluice::StoredArray stored = sluice::ArrayFile("embeddings.npy").only_array();
  const std::size_t rows = stored.shape().at(0), width = stored.shape().at(1), batch = 100'000;

  sluice::CachedArray<float> table(exec, stored, {.cache_bytes = 1 << 30});
  const auto values = table.handle();
  Kokkos::View<float**, Kokkos::LayoutRight> found("found", batch, width);
  Kokkos::parallel_for(
      batch, KOKKOS_LAMBDA(std::size_t i) {
        const std::size_t token = i * i % rows;
        values.read(Kokkos::subview(found, i, Kokkos::ALL), token * width);
      });
  table.finish();  // throws what the kernel met

  sluice::save("found.npy", found);
  const sluice::CacheStatistics statistics = table.statistics();
  std::cout << statistics.hits << " hits, " << statistics.misses << " misses\n";
}
