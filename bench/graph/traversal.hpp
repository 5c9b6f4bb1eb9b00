#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include <sluice/cache/cache_service.hpp>
#include <sluice/space.hpp>

#include "graph/kronecker.hpp"
#include "kernels/way.hpp"

namespace sluice::bench {

enum class Algorithm { bfs, components };
constexpr std::string_view to_string(Algorithm algorithm) {
  return algorithm == Algorithm::bfs ? "bfs" : "components";
}

/// Where kernels get a graph's edges.
struct EdgeSource {
  Backend backend;
  Way way;
  Storage storage;
  /// For `resident` and `mapped`.
  const std::byte* in_memory;
  /// For `cached`; its threads are also those of `direct`.
  CacheOptions options;
  /// For `cached`: whether blocks of edges are copied out of it, or each edge is indexed.
  bool copies_rows = false;
};

/// Both algorithms are one: in each round, every vertex whose value has fallen offers that value,
/// or for a search one more, along its edges. All ways run the same kernel. Each call blocks.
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

  /// Forgets the values, and what the cache holds, so that each solve starts alike.
  virtual void poison() = 0;
  virtual Outcome solve(Algorithm algorithm) = 0;
  /// By vertex.
  [[nodiscard]] virtual std::vector<std::uint32_t> values() const = 0;
};

[[nodiscard]] std::unique_ptr<Traversal> make_traversal(const StoredGraph& graph,
                                                        const EdgeSource& source);

}  // namespace sluice::bench
