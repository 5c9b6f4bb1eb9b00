#pragma once

#include <cstdint>
#include <vector>

#include <sluice/storage.hpp>

namespace sluice::bench {

inline constexpr std::uint32_t unreached = 0xffffffff;

/// A Kronecker graph with the Graph500's parameters, in CSR form with each edge in both directions.
/// Only the edges' targets go to storage, as 32-bit numbers. The arrays that stay in memory are
/// small by comparison.
struct StoredGraph {
  /// Sixteen edges per vertex, each stored in both directions.
  static constexpr std::uint64_t bytes_per_vertex = 32 * sizeof(std::uint32_t);
  static constexpr std::uint64_t least_bytes = 512 * bytes_per_vertex;
  static constexpr std::uint64_t most_bytes = (std::uint64_t{1} << 30) * bytes_per_vertex;

  /// Generates the graph in memory, computes the reference results with plain loops, and writes the
  /// edges to the start of `storage`. `bytes` is a power of two.
  StoredGraph(std::uint64_t bytes, std::uint64_t seed, const Storage& storage);

  [[nodiscard]] std::uint32_t vertices() const {
    return static_cast<std::uint32_t>(starts.size() - 1);
  }
  [[nodiscard]] std::uint64_t edges() const { return starts.back(); }

  /// The CSR row offsets: the first edge of each vertex, followed by the number of edges.
  std::vector<std::uint64_t> starts;
  /// The vertex with the most edges, which lies in the largest component.
  std::uint32_t root = 0;
  /// The reference results per vertex: its distance from the root, and the lowest vertex number in
  /// its component.
  std::vector<std::uint32_t> levels;
  std::vector<std::uint32_t> components;
};

}  // namespace sluice::bench
