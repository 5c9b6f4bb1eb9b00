#pragma once

#include <array>

#include "base/index_box.hpp"
#include "base/sizes.hpp"

// Queries and transformations of a `StridedLayout`.
namespace sluice::detail {

[[nodiscard]] inline StridedLayout row_major_layout(const Index& extents,
                                                    std::size_t element_bytes) {
  return {element_bytes, max_rank, extents, row_major(extents, element_bytes)};
}

/// Returns the axes in order of ascending stride. Axes of extent 1 come last.
[[nodiscard]] std::array<unsigned, max_rank> axes_by_stride(const StridedLayout& layout);
/// Whether the strides decrease from the first axis to the last. There may be gaps.
[[nodiscard]] bool is_in_row_order(const StridedLayout& layout);
/// Whether the layout is row-major and contiguous.
[[nodiscard]] bool is_row_major(const StridedLayout& layout);
/// Returns a contiguous layout with the same extents and the same order of strides.
[[nodiscard]] StridedLayout packed_like(const StridedLayout& layout);

/// Describes the same bytes with as few axes as possible. Each element of the result is a
/// contiguous run of memory (a row), and the axes are sorted by stride. With `keeps_first_axis`,
/// the first axis stays the outermost.
[[nodiscard]] StridedLayout as_rows(const StridedLayout& layout, bool keeps_first_axis = false);
/// Returns the memory offset of byte number `position`, counting the elements in row-major order.
[[nodiscard]] std::uint64_t offset_of_position(const StridedLayout& layout, std::uint64_t position);
/// Returns the largest box at the start of a range of such byte positions. If the range starts or
/// ends within its first element, the box is a part of that element.
[[nodiscard]] StridedLayout first_box(const StridedLayout& layout, Extent positions);

/// Throws if two elements share their memory.
void require_no_aliases(const StridedLayout& layout);

}  // namespace sluice::detail
