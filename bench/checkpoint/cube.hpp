#pragma once

#include <algorithm>
#include <cmath>

#include <sluice/array_file.hpp>

#include "base/sizes.hpp"

namespace sluice::bench {

/// A cube of doubles with two layers of ghost cells. The suites use it in place of a subview, since
/// a host-only Kokkos has no View of GPU memory.
struct Cube {
  static constexpr std::uint64_t ghosts = 2;

  /// The largest cube that fits in `bytes` and whose side is a multiple of four.
  [[nodiscard]] static Cube within(std::uint64_t bytes) {
    const double values = static_cast<double>(bytes) / sizeof(double);
    return {detail::round_down(static_cast<std::uint64_t>(std::cbrt(values) + 1e-6), 4)};
  }

  [[nodiscard]] bool has_interior() const { return side > 2 * ghosts; }
  [[nodiscard]] std::uint64_t inner() const { return side - 2 * ghosts; }
  [[nodiscard]] std::uint64_t bytes() const { return side * side * row_pitch(); }
  [[nodiscard]] std::uint64_t inner_bytes() const { return inner() * inner() * inner_row(); }
  [[nodiscard]] std::uint64_t row_pitch() const { return side * sizeof(double); }
  [[nodiscard]] std::uint64_t inner_row() const { return inner() * sizeof(double); }
  [[nodiscard]] bool is_inner_row(std::uint64_t row) const {
    return row / side - ghosts < inner() && row % side - ghosts < inner();
  }
  /// The byte offset of the first interior element of interior row `number`.
  [[nodiscard]] std::uint64_t start_of_inner_row(std::uint64_t number) const {
    return ((number / inner() + ghosts) * side + number % inner() + ghosts) * row_pitch() +
           ghosts * sizeof(double);
  }

  [[nodiscard]] ArraySpan interior_of(Span memory, bool is_layout_left = false) const {
    Indices strides{side * side, side, 1};
    if (is_layout_left) std::swap(strides[0], strides[2]);
    return {ValueType::float64,
            static_cast<std::byte*>(memory.data()) + start_of_inner_row(0),
            memory.space(),
            {inner(), inner(), inner()},
            strides};
  }

  std::uint64_t side;
};

}  // namespace sluice::bench
