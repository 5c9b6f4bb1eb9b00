#include "base/box_tree.hpp"

namespace sluice::detail {

BoxTree::BoxTree(std::vector<IndexBox> boxes) : boxes_(std::move(boxes)), order_(boxes_.size()) {
  constexpr std::size_t most_in_leaf = 8;
  std::iota(order_.begin(), order_.end(), 0);
  nodes_.push_back({{}, 0, boxes_.size()});
  for (std::size_t number = 0; number < nodes_.size(); ++number) {
    Node& node = nodes_[number];
    const std::span members = std::span(order_).subspan(node.first, node.count);
    Index first;
    first.fill(~std::uint64_t{0});
    Index last_start{};
    Index end{};
    for (const std::size_t member : members) {
      for (unsigned axis = 0; axis < max_rank; ++axis) {
        first[axis] = std::min(first[axis], boxes_[member].start[axis]);
        last_start[axis] = std::max(last_start[axis], boxes_[member].start[axis]);
        end[axis] = std::max(end[axis], boxes_[member].end(axis));
      }
    }
    node.bounds = {first, IndexBox{end}.relative_to(first).start};
    if (node.count <= most_in_leaf) continue;
    const Index spread = IndexBox{last_start}.relative_to(first).start;
    const auto widest = static_cast<std::size_t>(std::ranges::max_element(spread) - spread.begin());
    const std::size_t half = node.count / 2;
    std::ranges::nth_element(members, members.begin() + static_cast<std::ptrdiff_t>(half), {},
                             [&](std::size_t member) { return boxes_[member].start[widest]; });
    node.child = nodes_.size();
    nodes_.insert(nodes_.end(),
                  {{{}, node.first, half}, {{}, node.first + half, node.count - half}});
  }
}

std::vector<std::size_t> BoxTree::intersecting(const IndexBox& wanted) const {
  std::vector<std::size_t> found;
  // The traversal stack. Each level halves the boxes, and leaves at most one node on the stack.
  std::array<std::size_t, 64> open{};
  for (std::size_t count = 1; count > 0;) {
    const Node& node = nodes_[open[--count]];
    if (!node.bounds.intersects(wanted)) continue;
    if (node.child != 0) {
      open[count++] = node.child;
      open[count++] = node.child + 1;
      continue;
    }
    for (const std::size_t member : std::span(order_).subspan(node.first, node.count)) {
      if (boxes_[member].intersects(wanted)) found.push_back(member);
    }
  }
  std::ranges::sort(found);
  return found;
}

// Each element contributes the product over all axes of mixed(index + 1) - mixed(index). The sum
// over a box telescopes to the product of mixed(end) - mixed(start).
std::uint64_t cover_hash(const IndexBox& box) {
  std::uint64_t hash = 1;
  for (unsigned axis = 0; axis < max_rank; ++axis) {
    const auto mixed = [axis](std::uint64_t index) {
      std::uint64_t bits = (index * max_rank + axis + 1) * 0x9e3779b97f4a7c15;
      bits = (bits ^ bits >> 31) * 0xd6e8feb86659fd93;
      // Adjacent indices give values with an odd difference, so that a product loses no bits.
      return (bits ^ bits >> 29) << 1 | (index & 1);
    };
    hash *= mixed(box.end(axis)) - mixed(box.start[axis]);
  }
  return hash;
}

}  // namespace sluice::detail
