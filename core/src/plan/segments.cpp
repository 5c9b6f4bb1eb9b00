#include "plan/segments.hpp"

namespace sluice::detail {

PitchedCopy Places::first_block(Extent part) const {
  const StridedLayout box = first_box(*rows, part);
  constexpr unsigned row_axis = max_rank - 1;
  constexpr unsigned plane_axis = max_rank - 2;
  PitchedCopy block{origin + offset_of_position(*rows, part.offset), box.element_bytes,
                    box.extents[row_axis], box.strides[row_axis]};
  const std::uint64_t plane_pitch = box.strides[plane_axis];
  if (box.extents[plane_axis] > 1 && plane_pitch % block.row_pitch == 0 &&
      plane_pitch >= block.rows * block.row_pitch) {
    block.planes = box.extents[plane_axis];
    block.plane_pitch = plane_pitch;
  }
  return block;
}

}  // namespace sluice::detail
