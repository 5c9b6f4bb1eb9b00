#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <numeric>
#include <span>

#include <sluice/shaped_span.hpp>

// Boxes of an array's cells. Every array has `max_rank` axes here; the first ones have the extent 1
// if it really has fewer.
namespace sluice::detail {

using Index = std::array<std::uint64_t, max_rank>;
inline constexpr Index all_ones{1, 1, 1, 1, 1, 1, 1, 1};

[[nodiscard]] inline Index padded(std::span<const std::uint64_t> values, std::uint64_t filler) {
  Index index;
  index.fill(filler);
  std::ranges::copy_backward(values, index.end());
  return index;
}

[[nodiscard]] inline Index reversed(Index index) {
  std::ranges::reverse(index);
  return index;
}

[[nodiscard]] inline std::uint64_t product(const Index& extents) {
  return std::accumulate(extents.begin(), extents.end(), std::uint64_t{1}, std::multiplies<>());
}

/// The steps along each axis, where the last is the innermost and there are no gaps.
[[nodiscard]] inline Index row_major(const Index& extents, std::uint64_t unit) {
  Index steps;
  for (unsigned axis = max_rank; axis-- > 0; unit *= extents[axis]) steps[axis] = unit;
  return steps;
}

[[nodiscard]] inline std::uint64_t offset_by(const Index& steps, const Index& index) {
  return std::inner_product(index.begin(), index.end(), steps.begin(), std::uint64_t{0});
}

struct Cells {
  Index start{};
  Index extents = all_ones;

  bool operator==(const Cells&) const = default;
  [[nodiscard]] std::uint64_t count() const { return product(extents); }
  [[nodiscard]] std::uint64_t end(unsigned axis) const { return start[axis] + extents[axis]; }

  /// What it has in common with `other`, which may be nothing.
  [[nodiscard]] Cells within(const Cells& other) const {
    Cells common;
    for (unsigned axis = 0; axis < max_rank; ++axis) {
      common.start[axis] = std::max(start[axis], other.start[axis]);
      const std::uint64_t common_end = std::min(end(axis), other.end(axis));
      common.extents[axis] = common_end - std::min(common_end, common.start[axis]);
    }
    return common;
  }

  /// With the same end, and a start that is rounded down on each axis.
  [[nodiscard]] Cells from_multiple_of(const Index& step) const {
    Cells hull;
    for (unsigned axis = 0; axis < max_rank; ++axis) {
      hull.start[axis] = start[axis] - start[axis] % step[axis];
      hull.extents[axis] = end(axis) - hull.start[axis];
    }
    return hull;
  }

  /// In a row-major array of `whole`: the extents of the stretches that lie back to back.
  [[nodiscard]] Index run_in(const Index& whole) const {
    Index run = all_ones;
    for (unsigned axis = max_rank; axis-- > 0;) {
      run[axis] = extents[axis];
      if (extents[axis] != whole[axis]) break;
    }
    return run;
  }

  /// Visits every `step`th index, in row-major order. It is not empty.
  template <class Visit>
  void for_each(const Index& step, const Visit& visit) const {
    std::array<unsigned, max_rank> moving{};
    unsigned count = 0;
    for (unsigned axis = max_rank; axis-- > 0;) {
      if (step[axis] < extents[axis]) moving[count++] = axis;
    }
    for (Index index = start;;) {
      visit(index);
      unsigned turned = 0;
      for (; turned < count; ++turned) {
        const unsigned axis = moving[turned];
        if ((index[axis] += step[axis]) < end(axis)) break;
        index[axis] = start[axis];
      }
      if (turned == count) return;
    }
  }
};

}  // namespace sluice::detail
