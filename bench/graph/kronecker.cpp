#include "graph/kronecker.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <numeric>

#include <sluice/buffer.hpp>
#include <sluice/transfer.hpp>

#include "base/container.hpp"
#include "base/topology.hpp"
#include "base/workers.hpp"
#include "harness/interrupt.hpp"
#include "harness/scramble.hpp"

namespace sluice::bench {
namespace {

/// Returns edge `number`. The function is pure, so any thread can generate an edge, and generate it
/// twice.
std::pair<std::uint32_t, std::uint32_t> edge_of(std::uint64_t number, int scale,
                                                std::uint64_t seed) {
  // Cumulative thresholds out of 65,536, for the quadrant probabilities 0.57, 0.19, 0.19 and 0.05.
  constexpr std::uint32_t first = 37'356;
  constexpr std::uint32_t second = first + 12'452;
  constexpr std::uint32_t third = second + 12'452;
  std::uint32_t from = 0;
  std::uint32_t to = 0;
  std::uint64_t bits = 0;
  for (int level = 0; level < scale; ++level, bits >>= 16) {
    if (level % 4 == 0) bits = scramble(seed + (8 * number + level / 4) * 0x9e3779b97f4a7c15);
    const std::uint32_t draw = bits & 0xffff;
    from = 2 * from + (draw >= second ? 1 : 0);
    to = 2 * to + ((draw >= first) != (draw >= second) || draw >= third ? 1 : 0);
  }
  // Each step is invertible, so this is a permutation of the vertices. It scatters those of high
  // degree.
  const auto renamed = [scale](std::uint32_t vertex) {
    const std::uint32_t mask = (1U << scale) - 1;
    vertex = (vertex + 1) * 0x9e3779b1 & mask;
    return (vertex ^ vertex >> (scale / 2)) * 0x85ebca6b & mask;
  };
  return {renamed(from), renamed(to)};
}

/// Calls `visit(from, to)` for each edge in both directions, from many threads.
template <class Visit>
void for_each_edge(std::uint32_t vertices, std::uint64_t seed, const Visit& visit) {
  detail::Pieces pieces(std::uint64_t{16} * vertices, 65'536);
  detail::for_each_piece(
      pieces, {detail::default_threads(detail::any_node), detail::any_node},
      [&](detail::Extent piece) {
        throw_if_interrupted();
        for (std::uint64_t number = piece.offset; number < piece.end(); ++number) {
          const auto [from, to] = edge_of(number, std::countr_zero(vertices), seed);
          visit(from, to);
          visit(to, from);
        }
      });
}

/// A breadth-first search that fills in `levels`. Returns the vertices that it reached.
std::vector<std::uint32_t> breadth_first_search(const StoredGraph& graph,
                                                const std::uint32_t* targets, std::uint32_t root,
                                                std::vector<std::uint32_t>& levels) {
  std::vector<std::uint32_t> reached{root};
  levels[root] = 0;
  for (std::size_t next = 0; next < reached.size(); ++next) {
    throw_if_interrupted();
    const std::uint32_t vertex = reached[next];
    for (std::uint64_t edge = graph.starts[vertex]; edge < graph.starts[vertex + 1]; ++edge) {
      if (levels[targets[edge]] != unreached) continue;
      levels[targets[edge]] = levels[vertex] + 1;
      reached.push_back(targets[edge]);
    }
  }
  return reached;
}

void solve(StoredGraph& graph, const std::uint32_t* targets) {
  std::vector<std::uint32_t> seen(graph.vertices(), unreached);
  graph.components.resize(graph.vertices());
  const auto label_from = [&](std::uint32_t start) {
    const std::vector<std::uint32_t> reached = breadth_first_search(graph, targets, start, seen);
    const std::uint32_t least = std::ranges::min(reached);
    for (const std::uint32_t vertex : reached) graph.components[vertex] = least;
  };
  label_from(graph.root);
  graph.levels = seen;
  for (std::uint32_t vertex = 0; vertex < graph.vertices(); ++vertex) {
    if (seen[vertex] == unreached) label_from(vertex);
  }
}

}  // namespace

StoredGraph::StoredGraph(std::uint64_t bytes, std::uint64_t seed, const Storage& storage) {
  detail::require_room_in_container(2 * bytes, "a graph");
  starts.resize(bytes / bytes_per_vertex + 1);
  for_each_edge(vertices(), seed, [&](std::uint32_t from, std::uint32_t /*to*/) {
    std::atomic_ref(starts[from]).fetch_add(1, std::memory_order_relaxed);
  });
  root = static_cast<std::uint32_t>(std::ranges::max_element(starts) - starts.begin());
  // After the scan, each entry is the end of its vertex's edges. Inserting the edges counts it down
  // to their start.
  std::inclusive_scan(starts.begin(), starts.end(), starts.begin());
  const Buffer memory(Space::host, bytes);
  auto* targets = reinterpret_cast<std::uint32_t*>(memory.data());
  for_each_edge(vertices(), seed, [&](std::uint32_t from, std::uint32_t to) {
    targets[std::atomic_ref(starts[from]).fetch_sub(1, std::memory_order_relaxed) - 1] = to;
  });
  solve(*this, targets);
  write(storage, memory);
  storage.sync();
}

}  // namespace sluice::bench
