#pragma once

#include <optional>
#include <vector>

#include <sluice/space.hpp>

#include "harness/machine.hpp"
#include "ranks/ranks.hpp"

namespace sluice::bench {

struct PlacementOptions {
  std::optional<int> device;
  std::optional<int> numa_node;
  /// Leaves the threads where the launcher has bound them.
  bool keeps_binding = false;
};

/// Selects this rank's GPU, and binds its threads and memory to a NUMA node. Every rank must call
/// it before any worker thread has started. Returns a description of the placement.
[[nodiscard]] Facts place_rank(Ranks& ranks, const PlacementOptions& options,
                               const std::vector<Space>& spaces);

}  // namespace sluice::bench
