#include "plan/box.hpp"

#include <algorithm>
#include <span>
#include <vector>

#include "base/fail.hpp"

namespace sluice::detail {

Box::Box(const Shape& shape) : row_bytes_(shape.value_size) {
  std::vector<Axis> order;
  for (unsigned axis = shape.rank; axis-- > 0;)
    order.push_back({shape.extents.at(axis), shape.strides.at(axis) * shape.value_size});
  std::stable_sort(order.begin(), order.end() - (shape.is_by_rows ? 1 : 0),
                   [](Axis left, Axis right) { return left.pitch < right.pitch; });
  for (const Axis axis : order) {
    if (axis.count == 1) continue;
    if (rank_ == 0 && axis.pitch == row_bytes_) {
      row_bytes_ *= axis.count;
    } else if (rank_ > 0 && axis.pitch == axes_[rank_ - 1].count * axes_[rank_ - 1].pitch) {
      axes_[rank_ - 1].count *= axis.count;
    } else {
      axes_[rank_++] = axis;
    }
  }
  require_no_aliases(shape.value_size);
}

std::size_t Box::reach() const {
  std::size_t reach = row_bytes_;
  for (const Axis axis : std::span(axes_.data(), rank_)) reach += (axis.count - 1) * axis.pitch;
  return reach;
}

void Box::require_no_aliases(std::size_t value_size) const {
  std::vector<Axis> by_pitch(axes_.begin(), axes_.begin() + rank_);
  std::ranges::sort(by_pitch, {}, &Axis::pitch);
  std::size_t inner_reach = row_bytes_;
  std::size_t bytes = row_bytes_;
  bool is_nested = true;
  for (const Axis axis : by_pitch) {
    is_nested &= axis.pitch >= inner_reach;
    inner_reach += (axis.count - 1) * axis.pitch;
    bytes *= axis.count;
  }
  if (is_nested) return;
  // Axes may interleave and still never meet, which only marking each value shows.
  std::vector<bool> is_taken(reach() / value_size);
  for (std::size_t at = 0; at < bytes; at += value_size) {
    const std::size_t place = offset_of(at) / value_size;
    if (is_taken[place]) {
      fail(ErrorKind::invalid_argument,
           "the View's strides put several of its values at one place, {} values from its start",
           place);
    }
    is_taken[place] = true;
  }
}

std::size_t Box::offset_of(std::uint64_t position) const {
  std::size_t offset = position % row_bytes_;
  std::uint64_t rows = position / row_bytes_;
  for (const Axis axis : std::span(axes_.data(), rank_)) {
    offset += rows % axis.count * axis.pitch;
    rows /= axis.count;
  }
  return offset;
}

Pitched Box::first_block(std::byte* origin, Extent part) const {
  std::byte* start = origin + offset_of(part.offset);
  const std::size_t within = part.offset % row_bytes_;
  if (within != 0 || part.size < row_bytes_)
    return {start, std::min(part.size, row_bytes_ - within)};
  const Axis rows = axes_[0];
  const std::uint64_t row = part.offset / row_bytes_;
  const std::uint64_t wanted = part.size / row_bytes_;
  Pitched block{start, row_bytes_, std::min(wanted, rows.count - row % rows.count), rows.pitch};
  if (rank_ == 1 || block.rows < rows.count) return block;
  const Axis planes = axes_[1];
  if (planes.pitch % rows.pitch == 0 && planes.pitch >= rows.count * rows.pitch) {
    block.planes = std::min(wanted / rows.count, planes.count - row / rows.count % planes.count);
    block.plane_pitch = planes.pitch;
  }
  return block;
}

}  // namespace sluice::detail
