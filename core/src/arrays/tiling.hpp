#pragma once

#include "base/layouts.hpp"

namespace sluice::detail {

/// Cuts a box of an array into tiles that have long contiguous runs both in the file and in memory,
/// even if the two have different axis orders.
class Tiling {
 public:
  struct Size {
    /// The maximum size of a tile, unless a single grain is larger.
    std::size_t bytes;
    /// The desired length of a tile's contiguous runs in memory. The rest of `bytes` goes to
    /// lengthening its runs in the file.
    std::size_t row_bytes;
  };

  /// Tiles consist of whole grains (boxes with the extents `grain`), so they may extend beyond
  /// `wanted`, but not beyond `bounds`.
  Tiling(const IndexBox& wanted, const StridedLayout& memory, Size size, const Index& grain,
         const Index& bounds);
  /// Tiles that cover exactly `wanted`.
  Tiling(const IndexBox& wanted, const StridedLayout& memory, Size size);

  [[nodiscard]] std::uint64_t count() const { return product(along_); }
  /// Tiles are numbered in row-major order.
  [[nodiscard]] IndexBox tile(std::uint64_t number) const;

 private:
  void choose_tiles(const StridedLayout& memory, Size size, const Index& grain);

  /// The union of all tiles.
  IndexBox hull_;
  Index tile_{};
  Index along_{};
};

}  // namespace sluice::detail
