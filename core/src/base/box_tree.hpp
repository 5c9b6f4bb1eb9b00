#pragma once

#include <vector>

#include "base/index_box.hpp"

namespace sluice::detail {

/// A bounding volume hierarchy, which finds the few among many boxes that meet another.
class BoxTree {
 public:
  explicit BoxTree(std::vector<IndexBox> boxes);

  /// The numbers of the boxes that have elements in common with `wanted`, in ascending order.
  [[nodiscard]] std::vector<std::size_t> meeting(const IndexBox& wanted) const;

 private:
  struct Node {
    IndexBox bounds;
    /// Its range in `order_`.
    std::size_t first;
    std::size_t count;
    /// The first of its two children, or 0 for a leaf.
    std::size_t child = 0;
  };

  std::vector<IndexBox> boxes_;
  std::vector<std::size_t> order_;
  std::vector<Node> nodes_;
};

/// A hash of a box that adds up: the sum over some boxes is that of a larger box if they hold each
/// of its elements once, and otherwise only by a rare chance. That tests a cover in linear time.
[[nodiscard]] std::uint64_t cover_hash(const IndexBox& box);

}  // namespace sluice::detail
