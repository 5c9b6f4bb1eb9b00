#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include <sluice/cache/cache_service.hpp>
#include <sluice/space.hpp>

#include "graph/kronecker.hpp"
#include "kernels/kernel_access.hpp"

namespace sluice::bench {

enum class Algorithm { bfs, components };
constexpr std::string_view to_string(Algorithm algorithm) {
  return algorithm == Algorithm::bfs ? "bfs" : "components";
}

/// Where kernels get a graph's edges.
struct EdgeSource {
  Backend backend;
  KernelAccess access;
  Storage storage;
  /// The address of the edges, for `resident` and `mapped`.
  const std::byte* in_memory;
  /// The cache's options, for `cached`. `direct` also uses `options.threads`.
  CacheOptions options;
  /// For `cached`: true to copy blocks of edges out of the cache, false to index each edge.
  bool copies_rows = false;
};

/// Breadth-first search and connected components, both as label propagation. In each round, every
/// vertex whose value has decreased offers that value to its neighbours, plus one for a search. All
/// access methods run the same kernel. Every call blocks.
class Traversal {
 public:
  struct Outcome {
    /// Empty for `resident` and `mapped`.
    Receipt receipt;
    std::uint64_t edges_used = 0;
    unsigned rounds = 0;
    std::optional<CacheStatistics> statistics{};
    CacheFootprint footprint{};
  };

  virtual ~Traversal() = default;

  /// Overwrites the values and empties the cache, so that every solve starts from the same state.
  virtual void poison() = 0;
  virtual Outcome solve(Algorithm algorithm) = 0;
  /// The result of the last solve, per vertex.
  [[nodiscard]] virtual std::vector<std::uint32_t> values() const = 0;
};

[[nodiscard]] std::unique_ptr<Traversal> make_traversal(const StoredGraph& graph,
                                                        const EdgeSource& source);

}  // namespace sluice::bench
