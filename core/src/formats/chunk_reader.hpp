#pragma once

#include <functional>

#include "formats/chunk_grid.hpp"

namespace sluice::detail {

/// Decodes chunks on the CPU, for one thread.
class ChunkReader {
 public:
  /// Reads the ranges into a buffer of its own, and returns that.
  using Fetch = std::function<const std::byte*(const ChunkRanges&)>;

  /// Gives the elements of `box` row-major, and the fill value where there are none. Returns how
  /// many bytes came out of the cache.
  std::uint64_t read(const ChunkGrid& grid, const ChunkTable& table, const IndexBox& box,
                     std::byte* packed, const Fetch& fetch);
  /// The same with plain system calls.
  void read(const ChunkGrid& grid, const ChunkTable& table, const IndexBox& box, std::byte* packed);

 private:
  ChunkGrid::Buffers buffers_;
  ChunkBuffer stored_;
};

/// Sets `count` elements.
void fill_with(std::string_view element, std::byte* to, std::uint64_t count);

}  // namespace sluice::detail
