#pragma once

#include "base/layouts.hpp"

namespace sluice::detail {

/// Cuts a box of an array into tiles, which have long runs in the file and in memory, even where
/// those have different orders.
class Tiling {
 public:
  struct Size {
    /// A tile is no larger, unless one grain is.
    std::size_t bytes;
    /// So much of it should lie together in memory. The rest goes to its runs in the file.
    std::size_t row_bytes;
  };

  /// Tiles are made of whole grains, so they may reach beyond `wanted`, but not beyond `bounds`.
  Tiling(const IndexBox& wanted, const StridedLayout& memory, Size size, const Index& grain,
         const Index& bounds);
  /// Just the wanted elements.
  Tiling(const IndexBox& wanted, const StridedLayout& memory, Size size);

  [[nodiscard]] std::uint64_t count() const { return product(along_); }
  /// They are numbered in row-major order.
  [[nodiscard]] IndexBox tile(std::uint64_t number) const;

 private:
  void choose_tiles(const StridedLayout& memory, Size size, const Index& grain);

  /// All tiles together.
  IndexBox hull_;
  Index tile_{};
  Index along_{};
};

}  // namespace sluice::detail
