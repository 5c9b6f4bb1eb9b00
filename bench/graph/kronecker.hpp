#pragma once

#include <cstdint>
#include <vector>

#include <sluice/storage.hpp>

namespace sluice::bench {

inline constexpr std::uint32_t unreached = 0xffffffff;

/// A Kronecker graph with the Graph500's parameters, as CSR with each edge in both directions. Only
/// the edges' targets are stored, as 32-bit numbers; what this keeps is small beside them.
struct StoredGraph {
  /// Sixteen edges for each vertex, in both directions.
  static constexpr std::uint64_t bytes_for_a_vertex = 32 * sizeof(std::uint32_t);
  static constexpr std::uint64_t least_bytes = 512 * bytes_for_a_vertex;
  static constexpr std::uint64_t most_bytes = (std::uint64_t{1} << 30) * bytes_for_a_vertex;

  /// Generates it in memory, solves it there with plain loops, and writes it to the start of
  /// `storage`. `bytes` is a power of two.
  StoredGraph(std::uint64_t bytes, std::uint64_t seed, const Storage& storage);

  [[nodiscard]] std::uint32_t vertices() const {
    return static_cast<std::uint32_t>(starts.size() - 1);
  }
  [[nodiscard]] std::uint64_t edges() const { return starts.back(); }

  /// Where each vertex's edges begin, and then their end.
  std::vector<std::uint64_t> starts;
  /// The vertex with the most edges, which lies in the largest component.
  std::uint32_t root = 0;
  /// By vertex: its distance from the root, and the least vertex of its component.
  std::vector<std::uint32_t> levels;
  std::vector<std::uint32_t> components;
};

}  // namespace sluice::bench
