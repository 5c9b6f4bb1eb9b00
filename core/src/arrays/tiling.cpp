#include "arrays/tiling.hpp"

namespace sluice::detail {

Tiling::Tiling(const IndexBox& wanted, const StridedLayout& memory, Size size, const Index& grain,
               const Index& bounds) {
  for (unsigned axis = 0; axis < max_rank; ++axis) {
    hull_.start[axis] = round_down(wanted.start[axis], grain[axis]);
    hull_.extents[axis] =
        std::min(round_up(wanted.end(axis), grain[axis]), bounds[axis]) - hull_.start[axis];
  }
  choose_tiles(memory, size, grain);
}

Tiling::Tiling(const IndexBox& wanted, const StridedLayout& memory, Size size) : hull_(wanted) {
  choose_tiles(memory, size, all_ones);
}

void Tiling::choose_tiles(const StridedLayout& memory, Size size, const Index& grain) {
  for (unsigned axis = 0; axis < max_rank; ++axis)
    tile_[axis] = std::min(grain[axis], hull_.extents[axis]);
  // Returns whether the tile now spans the axis.
  const auto grow = [&](unsigned axis, std::uint64_t wanted) {
    const std::uint64_t room = size.bytes / (product(tile_) / tile_[axis] * memory.element_bytes);
    const std::uint64_t whole = hull_.extents[axis];
    const std::uint64_t granted =
        std::min(wanted, room) >= whole
            ? whole
            : std::min({round_up(wanted, grain[axis]), round_down(room, grain[axis]), whole});
    return (tile_[axis] = std::max(tile_[axis], granted)) == whole;
  };
  std::uint64_t row_bytes = memory.element_bytes;
  for (const unsigned axis : axes_by_stride({0, max_rank, hull_.extents, memory.strides})) {
    if (!grow(axis, divide_up(size.row_bytes, row_bytes))) break;
    row_bytes *= tile_[axis];
  }
  for (unsigned axis = max_rank; axis-- > 0 && grow(axis, hull_.extents[axis]);) {
  }
  for (unsigned axis = 0; axis < max_rank; ++axis) {
    along_[axis] = divide_up(hull_.extents[axis], tile_[axis]);
    // Even out the tile sizes, so that the last tile is not a sliver.
    if (along_[axis] > 1)
      tile_[axis] = round_up(divide_up(hull_.extents[axis], along_[axis]), grain[axis]);
  }
}

IndexBox Tiling::tile(std::uint64_t number) const {
  IndexBox box{hull_.start, tile_};
  for (unsigned axis = max_rank; axis-- > 0; number /= along_[axis])
    box.start[axis] += number % along_[axis] * tile_[axis];
  return box.within(hull_);
}

}  // namespace sluice::detail
