#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include <sluice/span.hpp>

namespace sluice {

/// The most axes of an array.
inline constexpr unsigned max_rank = 8;

namespace detail {

/// One number for each axis. An array of a lower rank has its axes at the end.
using Index = std::array<std::uint64_t, max_rank>;
inline constexpr Index all_ones{1, 1, 1, 1, 1, 1, 1, 1};

/// Where the elements of an array lie, from the first one on. Every part of Sluice describes
/// strided memory with this type.
struct StridedLayout {
  std::size_t element_bytes = 0;
  unsigned rank = 0;
  Index extents = all_ones;
  /// In bytes.
  Index strides{};

  /// The new axis becomes the last one.
  void add_axis(std::uint64_t extent, std::uint64_t stride) {
    for (unsigned axis = max_rank - ++rank; axis + 1 < max_rank; ++axis) {
      extents[axis] = extents[axis + 1];
      strides[axis] = strides[axis + 1];
    }
    extents[max_rank - 1] = extent;
    strides[max_rank - 1] = stride;
  }

  /// Of all elements, without their gaps.
  [[nodiscard]] std::uint64_t bytes() const {
    std::uint64_t all = element_bytes;
    for (const std::uint64_t extent : extents) all *= extent;
    return all;
  }

  /// From the first element to the end of the last.
  [[nodiscard]] std::uint64_t reach() const {
    std::uint64_t all = element_bytes;
    for (unsigned axis = 0; axis < max_rank; ++axis) all += (extents[axis] - 1) * strides[axis];
    return bytes() == 0 ? 0 : all;
  }
};

/// The memory of a raw transfer, whose elements are stored in the order of their strides.
struct StridedSpan {
  /// The address of the first element, and the bytes of all elements without their gaps.
  ConstSpan values;
  /// Not needed for elements that lie back to back.
  std::optional<StridedLayout> layout = std::nullopt;
  /// The first axis is the outermost in storage, whatever its stride.
  bool is_by_rows = false;
};

}  // namespace detail
}  // namespace sluice
