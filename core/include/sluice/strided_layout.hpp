#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include <sluice/span.hpp>

namespace sluice {

/// The largest number of axes of an array.
inline constexpr unsigned max_rank = 8;

namespace detail {

/// One number per axis. An array with fewer than `max_rank` axes uses the last entries.
using Index = std::array<std::uint64_t, max_rank>;
inline constexpr Index all_ones{1, 1, 1, 1, 1, 1, 1, 1};

/// The positions of an array's elements in memory, relative to its first element. Every part of
/// Sluice describes strided memory with this type.
struct StridedLayout {
  std::size_t element_bytes = 0;
  unsigned rank = 0;
  Index extents = all_ones;
  /// The stride of each axis, in bytes.
  Index strides{};

  /// Appends an axis, which becomes the last one. `stride` is in bytes.
  void add_axis(std::uint64_t extent, std::uint64_t stride) {
    for (unsigned axis = max_rank - ++rank; axis + 1 < max_rank; ++axis) {
      extents[axis] = extents[axis + 1];
      strides[axis] = strides[axis + 1];
    }
    extents[max_rank - 1] = extent;
    strides[max_rank - 1] = stride;
  }

  /// The total size of the elements, without the gaps between them.
  [[nodiscard]] std::uint64_t bytes() const {
    std::uint64_t all = element_bytes;
    for (const std::uint64_t extent : extents) all *= extent;
    return all;
  }

  /// The number of bytes from the start of the first element to the end of the last, gaps included.
  [[nodiscard]] std::uint64_t reach() const {
    std::uint64_t all = element_bytes;
    for (unsigned axis = 0; axis < max_rank; ++axis) all += (extents[axis] - 1) * strides[axis];
    return bytes() == 0 ? 0 : all;
  }
};

/// The memory of a raw transfer. In storage, its elements are contiguous and in the order of their
/// strides.
struct StridedSpan {
  /// The address of the first element, and the total size of the elements without gaps.
  ConstSpan values;
  /// The layout, which may be left out if the elements are contiguous.
  std::optional<StridedLayout> layout = std::nullopt;
  /// Whether the first axis is the outermost in storage, whatever its stride.
  bool is_by_rows = false;
};

}  // namespace detail
}  // namespace sluice
