#include "base/layouts.hpp"

#include <tuple>
#include <vector>

#include "base/fail.hpp"

namespace sluice::detail {

std::array<unsigned, max_rank> axes_by_stride(const StridedLayout& layout) {
  std::array<unsigned, max_rank> axes{};
  std::iota(axes.rbegin(), axes.rend(), 0);
  std::ranges::sort(axes, {}, [&](unsigned axis) {
    return std::tuple(layout.extents[axis] == 1, layout.strides[axis], max_rank - axis);
  });
  return axes;
}

bool is_in_row_order(const StridedLayout& layout) {
  std::uint64_t inner_stride = 0;
  for (unsigned axis = max_rank; axis-- > 0;) {
    if (layout.extents[axis] == 1) continue;
    if (layout.strides[axis] < inner_stride) return false;
    inner_stride = layout.strides[axis];
  }
  return true;
}

bool is_row_major(const StridedLayout& layout) {
  std::uint64_t stride = layout.element_bytes;
  for (unsigned axis = max_rank; axis-- > 0; stride *= layout.extents[axis]) {
    if (layout.extents[axis] != 1 && layout.strides[axis] != stride) return false;
  }
  return true;
}

StridedLayout packed_like(const StridedLayout& layout) {
  StridedLayout packed = layout;
  std::uint64_t stride = layout.element_bytes;
  for (const unsigned axis : axes_by_stride(layout)) {
    packed.strides[axis] = stride;
    stride *= layout.extents[axis];
  }
  return packed;
}

StridedLayout as_rows(const StridedLayout& layout, bool keeps_first_axis) {
  auto axes = axes_by_stride(layout);
  if (keeps_first_axis) {
    auto* const first = std::ranges::find(axes, max_rank - layout.rank);
    std::rotate(first, first + 1, axes.end());
  }
  StridedLayout rows{layout.element_bytes};
  for (const unsigned axis : axes) {
    const std::uint64_t extent = layout.extents[axis];
    const std::uint64_t stride = layout.strides[axis];
    const unsigned outer = max_rank - rows.rank;
    if (extent == 1) continue;
    if (rows.rank == 0 && stride == rows.element_bytes) {
      rows.element_bytes *= extent;
    } else if (rows.rank > 0 && stride == rows.extents[outer] * rows.strides[outer]) {
      rows.extents[outer] *= extent;
    } else {
      rows.extents[outer - 1] = extent;
      rows.strides[outer - 1] = stride;
      ++rows.rank;
    }
  }
  return rows;
}

std::uint64_t offset_of_position(const StridedLayout& layout, std::uint64_t position) {
  std::uint64_t offset = position % layout.element_bytes;
  std::uint64_t rest = position / layout.element_bytes;
  for (unsigned axis = max_rank; axis-- > 0 && rest > 0; rest /= layout.extents[axis])
    offset += rest % layout.extents[axis] * layout.strides[axis];
  return offset;
}

StridedLayout first_box(const StridedLayout& layout, Extent positions) {
  StridedLayout box = layout;
  box.extents = all_ones;
  box.element_bytes =
      std::min(positions.size, layout.element_bytes - positions.offset % layout.element_bytes);
  if (box.element_bytes < layout.element_bytes) return box;
  std::uint64_t before = positions.offset / layout.element_bytes;
  std::uint64_t wanted = positions.size / layout.element_bytes;
  for (unsigned axis = max_rank; axis-- > 0 && wanted > 0;) {
    const std::uint64_t whole = layout.extents[axis];
    box.extents[axis] = std::min(wanted, whole - before % whole);
    if (box.extents[axis] < whole) break;
    before /= whole;
    wanted /= whole;
  }
  return box;
}

void require_no_aliases(const StridedLayout& layout) {
  if (layout.bytes() == 0) return;
  std::uint64_t inner_reach = layout.element_bytes;
  bool is_nested = true;
  for (const unsigned axis : axes_by_stride(layout)) {
    is_nested &= layout.extents[axis] == 1 || layout.strides[axis] >= inner_reach;
    inner_reach += (layout.extents[axis] - 1) * layout.strides[axis];
  }
  if (is_nested) return;
  // Axes can interleave without overlapping, so the only exact test is to mark every element.
  std::vector<bool> is_taken(layout.reach() / layout.element_bytes);
  for (std::uint64_t position = 0; position < layout.bytes(); position += layout.element_bytes) {
    const std::uint64_t place = offset_of_position(layout, position) / layout.element_bytes;
    if (is_taken[place]) {
      fail(ErrorKind::invalid_argument,
           "the View's strides put several of its values at one place, {} values from its start",
           place);
    }
    is_taken[place] = true;
  }
}

}  // namespace sluice::detail
