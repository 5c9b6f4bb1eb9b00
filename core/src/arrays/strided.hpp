#pragma once

#include <cstddef>

#include <sluice/array_file.hpp>

#include "formats/cells.hpp"
#include "memory/device.hpp"
#include "plan/segments.hpp"

namespace sluice::detail {

/// Where an array's cells lie in memory.
struct Strided {
  /// The address of the cell `first`.
  std::byte* origin = nullptr;
  Index first{};
  /// In bytes.
  Index pitches{};
  std::size_t cell_bytes = 0;

  [[nodiscard]] static Strided row_major_at(std::byte* origin, const Cells& cells,
                                            std::size_t cell_bytes) {
    return {origin, cells.start, row_major(cells.extents, cell_bytes), cell_bytes};
  }

  [[nodiscard]] std::byte* at(const Index& index) const {
    return origin + (offset_by(pitches, index) - offset_by(pitches, first));
  }

  /// The axes by ascending pitch. Those on which `extents` has only one cell come last.
  [[nodiscard]] std::array<unsigned, max_rank> axes_inside_out(const Index& extents) const;
  /// Whether the later an axis is, the shorter its pitch. There may be gaps.
  [[nodiscard]] bool is_in_row_order(const Index& extents) const;
  /// The same order of axes, with no gaps, at `place`.
  [[nodiscard]] Strided packed_at(std::byte* place, const Cells& cells) const;
};

/// Between two places in host memory, in whatever orders.
void copy_cells(const Strided& to, const Strided& from, const Cells& cells);

/// A View, with the indices of a stored array.
struct ArrayMemory {
  /// Throws if its values share their memory, or do not lie in its space.
  explicit ArrayMemory(const TypedSpan& view, const Index& start = {});

  /// With the indices of a box that starts at `start`, and with its axes in the file's order.
  [[nodiscard]] ArrayMemory seen_from(const Index& start, bool is_by_columns) const;
  [[nodiscard]] std::uint64_t bytes() const { return cells.count() * values.cell_bytes; }
  [[nodiscard]] ShapedSpan span_of(const Cells& part) const;

  Cells cells;
  Strided values;
  Space space;
  Device device;
};

/// Some cells of a View, as the memory's side of a transfer.
class CellSegments {
 public:
  CellSegments(const ArrayMemory& memory, const Cells& cells);
  CellSegments(const CellSegments&) = delete;
  CellSegments& operator=(const CellSegments&) = delete;

  [[nodiscard]] const Segments& get() const { return segments_; }

 private:
  Box box_;
  Segments segments_;
};

}  // namespace sluice::detail
