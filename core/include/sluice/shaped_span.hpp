#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include <sluice/span.hpp>

// A View, for the part of Sluice that knows nothing of Kokkos.
namespace sluice::detail {

inline constexpr unsigned max_rank = 8;

/// Where the values of an array lie. They are stored in the order of their strides.
struct Shape {
  std::size_t value_size = 0;
  unsigned rank = 0;
  /// The first axis is the outermost in storage, whatever its stride.
  bool is_by_rows = false;
  std::array<std::size_t, max_rank> extents{};
  /// These count values.
  std::array<std::size_t, max_rank> strides{};
};

struct ShapedSpan {
  /// The address of the first value, and the bytes of all values without their gaps.
  ConstSpan values;
  /// Not needed for values that lie back to back.
  std::optional<Shape> shape = std::nullopt;
};

}  // namespace sluice::detail
