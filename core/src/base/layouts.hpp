#pragma once

#include <array>

#include "base/index_box.hpp"
#include "base/sizes.hpp"

// Questions about a `StridedLayout`, and layouts that are derived from one.
namespace sluice::detail {

[[nodiscard]] inline StridedLayout row_major_layout(const Index& extents,
                                                    std::size_t element_bytes) {
  return {element_bytes, max_rank, extents, row_major(extents, element_bytes)};
}

/// The axes by ascending stride. Axes with one element come last.
[[nodiscard]] std::array<unsigned, max_rank> axes_inside_out(const StridedLayout& layout);
/// Whether a later axis always has a shorter stride. There may be gaps.
[[nodiscard]] bool is_in_row_order(const StridedLayout& layout);
/// In row order, and without gaps.
[[nodiscard]] bool is_row_major(const StridedLayout& layout);
/// The same order of axes, without gaps.
[[nodiscard]] StridedLayout packed_like(const StridedLayout& layout);

/// The same bytes as rows: an element of the result is all that lies together in memory, and its
/// axes are in the order of their strides. With `keeps_first_axis` that axis stays the outermost.
[[nodiscard]] StridedLayout as_rows(const StridedLayout& layout, bool keeps_first_axis = false);
/// Where the byte lies that has this position when the elements are counted off row-major.
[[nodiscard]] std::uint64_t offset_of_position(const StridedLayout& layout, std::uint64_t position);
/// The largest box that begins a range of such positions. Its element may be a part of one.
[[nodiscard]] StridedLayout first_box(const StridedLayout& layout, Extent positions);

/// Throws if two elements share their memory.
void require_no_aliases(const StridedLayout& layout);

}  // namespace sluice::detail
