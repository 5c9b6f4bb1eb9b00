#pragma once

#include <vector>

#include "base/index_box.hpp"

namespace sluice::detail {

/// A bounding volume hierarchy, which finds the boxes that intersect a given box.
class BoxTree {
 public:
  explicit BoxTree(std::vector<IndexBox> boxes);

  /// Returns the indices of the boxes that intersect `wanted`, in ascending order.
  [[nodiscard]] std::vector<std::size_t> intersecting(const IndexBox& wanted) const;

 private:
  struct Node {
    IndexBox bounds;
    /// The node's boxes, as a range of `order_`.
    std::size_t first;
    std::size_t count;
    /// The index of the first of the node's two children, or 0 for a leaf.
    std::size_t child = 0;
  };

  std::vector<IndexBox> boxes_;
  std::vector<std::size_t> order_;
  std::vector<Node> nodes_;
};

/// An additive hash of a box. If some boxes tile a larger box exactly, their hashes sum to the hash
/// of the larger box. Otherwise the sum matches only by rare chance. This tests a tiling in linear
/// time.
[[nodiscard]] std::uint64_t cover_hash(const IndexBox& box);

}  // namespace sluice::detail
