#include "arrays/strided.hpp"

#include <cstring>

#include "base/cpu_cache.hpp"
#include "formats/value_types.hpp"
#include "plan/transfer.hpp"

namespace sluice::detail {
namespace {

/// Two axes of a copy. The destination is the denser along `across`, and the source along `down`.
struct Plane {
  struct Axis {
    std::size_t count;
    std::size_t to;
    std::size_t from;
  };
  Axis across;
  Axis down;
};

template <std::size_t cell_bytes>
void gather_cells(std::byte* to, const std::byte* from, Plane::Axis axis) {
  for (std::size_t cell = 0; cell < axis.count; ++cell)
    std::memcpy(to + cell * axis.to, from + cell * axis.from, cell_bytes);
}

/// In bands of a few rows, so that each cache line of the source is used up while it is at hand.
/// The destination is in no cache. It is asked for a band ahead, and stored a line at a time.
template <std::size_t cell_bytes>
void copy_plane(std::byte* to, const std::byte* from, const Plane plane) {
  constexpr std::size_t square = cache_line / cell_bytes;
  const auto [across, down] = plane;
  for (std::size_t top = 0; top < down.count; top += square) {
    const std::size_t bottom = std::min(top + square, down.count);
    for (std::size_t left = 0; left < across.count; left += square) {
      const std::size_t width = std::min(square, across.count - left);
      for (std::size_t row = top; row < bottom; ++row) {
        std::byte* out = to + row * down.to + left * across.to;
        const std::byte* in = from + row * down.from + left * across.from;
        if (row + square < down.count) __builtin_prefetch(out + square * down.to, 1, 2);
        if (width < square || across.to != cell_bytes) {
          gather_cells<cell_bytes>(out, in, {width, across.to, across.from});
          continue;
        }
        std::array<std::byte, cache_line> line;
        gather_cells<cell_bytes>(line.data(), in, {square, cell_bytes, across.from});
        std::memcpy(out, line.data(), line.size());
      }
    }
  }
}

}  // namespace

std::array<unsigned, max_rank> Strided::axes_inside_out(const Index& extents) const {
  std::array<unsigned, max_rank> axes{};
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, {}, [&](unsigned axis) {
    return std::tuple(extents[axis] == 1, pitches[axis], max_rank - axis);
  });
  return axes;
}

bool Strided::is_in_row_order(const Index& extents) const {
  const auto axes = axes_inside_out(extents);
  const auto moving = max_rank - std::ranges::count(extents, 1);
  return std::is_sorted(axes.begin(), axes.begin() + moving, std::greater<>());
}

Strided Strided::packed_at(std::byte* place, const Cells& cells) const {
  Strided packed{place, cells.start, {}, cell_bytes};
  std::uint64_t pitch = cell_bytes;
  for (const unsigned axis : axes_inside_out(cells.extents)) {
    packed.pitches[axis] = pitch;
    pitch *= cells.extents[axis];
  }
  return packed;
}

void copy_cells(const Strided& to, const Strided& from, const Cells& cells) {
  const auto axes = to.axes_inside_out(cells.extents);
  Index step = all_ones;
  std::size_t row_bytes = to.cell_bytes;
  for (const unsigned axis : axes) {
    if (to.pitches[axis] != row_bytes || from.pitches[axis] != row_bytes) break;
    row_bytes *= step[axis] = cells.extents[axis];
  }
  if (row_bytes > to.cell_bytes) {
    return cells.for_each(
        step, [&](const Index& index) { std::memcpy(to.at(index), from.at(index), row_bytes); });
  }
  const unsigned densest = from.axes_inside_out(cells.extents).front();
  const auto take_axis = [&](unsigned axis) {
    return Plane::Axis{step[axis] = cells.extents[axis], to.pitches[axis], from.pitches[axis]};
  };
  const Plane plane{take_axis(axes[0]), take_axis(densest != axes[0] ? densest : axes[1])};
  static constexpr std::array by_size{copy_plane<1>, copy_plane<2>, copy_plane<4>, copy_plane<8>,
                                      copy_plane<16>};
  const auto copy = by_size.at(std::countr_zero(to.cell_bytes));
  cells.for_each(step, [&](const Index& index) { copy(to.at(index), from.at(index), plane); });
}

ArrayMemory::ArrayMemory(const TypedSpan& view, const Index& start)
    : cells{start, padded({view.shape.extents.data(), view.shape.rank}, 1)},
      values{writable(view.values), start, padded({view.shape.strides.data(), view.shape.rank}, 0),
             view.shape.value_size},
      space(view.values.space()) {
  if (const TypeFacts& facts = facts_of(view.type); facts.cell_bytes != values.cell_bytes) {
    fail(ErrorKind::invalid_argument, "a value of {} bytes cannot be stored as {}",
         values.cell_bytes, facts.name);
  }
  if (facts_of(view.type).values_in_cell() > 1 && view.shape.rank == 0)
    fail(ErrorKind::invalid_argument, "a View of 4-bit values needs an axis for their pairs");
  require_pointer(view.values);
  device = Device::owning(view.values);
  if (view.values.size() > 0) (void)Box(view.shape);
  for (std::uint64_t& pitch : values.pitches) pitch *= values.cell_bytes;
}

ArrayMemory ArrayMemory::seen_from(const Index& start, bool is_by_columns) const {
  ArrayMemory seen = *this;
  for (unsigned axis = 0; axis < max_rank; ++axis) {
    // These may wrap around, which sums of them undo.
    seen.cells.start[axis] -= start[axis];
    seen.values.first[axis] -= start[axis];
  }
  if (!is_by_columns) return seen;
  for (Index* index :
       {&seen.cells.start, &seen.cells.extents, &seen.values.first, &seen.values.pitches})
    *index = reversed(*index);
  return seen;
}

ShapedSpan ArrayMemory::span_of(const Cells& part) const {
  Shape shape{values.cell_bytes, max_rank, false, part.extents};
  for (unsigned axis = 0; axis < max_rank; ++axis)
    shape.strides[axis] = values.pitches[axis] / values.cell_bytes;
  return {{values.at(part.start), part.count() * values.cell_bytes, space}, shape};
}

CellSegments::CellSegments(const ArrayMemory& memory, const Cells& cells)
    : box_(*memory.span_of(cells).shape) {
  const std::size_t bytes = cells.count() * memory.values.cell_bytes;
  segments_ = {bytes, {{0, bytes}}, Places::in(box_, memory.values.at(cells.start), bytes)};
}

}  // namespace sluice::detail
