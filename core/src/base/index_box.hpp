#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <numeric>
#include <span>

#include <sluice/strided_layout.hpp>

// Index boxes: rectangular ranges of an array's elements. Every array has `max_rank` axes here. An
// array of lower rank is padded with leading axes of extent 1.
namespace sluice::detail {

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

/// Returns the largest divisor of `number` that is at most `most`, or 1.
[[nodiscard]] inline std::uint64_t largest_divisor(std::uint64_t number, std::uint64_t most) {
  std::uint64_t best = 1;
  for (std::uint64_t low = 1; low <= most && low * low <= number; ++low) {
    if (number % low != 0) continue;
    if (number / low <= most) return number / low;
    best = low;
  }
  return best;
}

/// Returns the strides of a contiguous row-major array whose elements have the size `unit`.
[[nodiscard]] inline Index row_major(const Index& extents, std::uint64_t unit) {
  Index steps;
  for (unsigned axis = max_rank; axis-- > 0; unit *= extents[axis]) steps[axis] = unit;
  return steps;
}

[[nodiscard]] inline std::uint64_t offset_by(const Index& steps, const Index& index) {
  return std::inner_product(index.begin(), index.end(), steps.begin(), std::uint64_t{0});
}

/// Converts a linear row-major index into a multidimensional index.
[[nodiscard]] inline Index index_at(const Index& extents, std::uint64_t number) {
  Index index;
  for (unsigned axis = max_rank; axis-- > 0; number /= extents[axis])
    index[axis] = number % extents[axis];
  return index;
}

struct IndexBox {
  Index start{};
  Index extents = all_ones;

  bool operator==(const IndexBox&) const = default;
  [[nodiscard]] std::uint64_t count() const { return product(extents); }
  [[nodiscard]] std::uint64_t end(unsigned axis) const { return start[axis] + extents[axis]; }

  [[nodiscard]] bool intersects(const IndexBox& other) const {
    for (unsigned axis = 0; axis < max_rank; ++axis) {
      if (std::max(start[axis], other.start[axis]) >= std::min(end(axis), other.end(axis)))
        return false;
    }
    return true;
  }

  /// Returns the intersection with `other`, which may be empty.
  [[nodiscard]] IndexBox within(const IndexBox& other) const {
    IndexBox common;
    for (unsigned axis = 0; axis < max_rank; ++axis) {
      common.start[axis] = std::max(start[axis], other.start[axis]);
      const std::uint64_t common_end = std::min(end(axis), other.end(axis));
      common.extents[axis] = common_end - std::min(common_end, common.start[axis]);
    }
    return common;
  }

  /// Returns this box with its start measured from `origin`.
  [[nodiscard]] IndexBox relative_to(const Index& origin) const {
    IndexBox moved = *this;
    for (unsigned axis = 0; axis < max_rank; ++axis) moved.start[axis] -= origin[axis];
    return moved;
  }

  /// Returns this box with its start rounded down to a multiple of `step`. The end stays the same.
  [[nodiscard]] IndexBox from_multiple_of(const Index& step) const {
    IndexBox hull;
    for (unsigned axis = 0; axis < max_rank; ++axis) {
      hull.start[axis] = start[axis] - start[axis] % step[axis];
      hull.extents[axis] = end(axis) - hull.start[axis];
    }
    return hull;
  }

  /// Returns the extents of the box's contiguous runs within a row-major array of extents `whole`.
  [[nodiscard]] Index run_in(const Index& whole) const {
    Index run = all_ones;
    for (unsigned axis = max_rank; axis-- > 0;) {
      run[axis] = extents[axis];
      if (extents[axis] != whole[axis]) break;
    }
    return run;
  }

  /// Visits every `step`th index, in row-major order. The box must not be empty.
  template <class Visit>
  void for_each(const Index& step, const Visit& visit) const {
    std::array<unsigned, max_rank> moving{};
    unsigned count = 0;
    for (unsigned axis = max_rank; axis-- > 0;) {
      if (step[axis] < extents[axis]) moving[count++] = axis;
    }
    for (Index index = start;;) {
      visit(index);
      unsigned carried = 0;
      for (; carried < count; ++carried) {
        const unsigned axis = moving[carried];
        if ((index[axis] += step[axis]) < end(axis)) break;
        index[axis] = start[axis];
      }
      if (carried == count) return;
    }
  }
};

}  // namespace sluice::detail
