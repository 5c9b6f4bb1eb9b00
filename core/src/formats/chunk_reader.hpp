#pragma once

#include <functional>

#include "formats/chunk_grid.hpp"

namespace sluice::detail {

/// Decodes chunks on the CPU, for one thread.
class ChunkReader {
 public:
  /// Reads the ranges into a buffer of the callback's own, and returns that buffer.
  using Fetch = std::function<const std::byte*(const ChunkRanges&)>;

  /// Writes the elements of `box` to `packed` in row-major order, with the fill value where none
  /// are stored. Returns how many bytes came from the chunk cache.
  std::uint64_t read(const ChunkGrid& grid, const ChunkTable& table, const IndexBox& box,
                     std::byte* packed, const Fetch& fetch);
  /// Like the overload above, but fetches the chunks with plain system calls.
  void read(const ChunkGrid& grid, const ChunkTable& table, const IndexBox& box, std::byte* packed);

 private:
  ChunkGrid::Buffers buffers_;
  ChunkBuffer stored_;
};

/// Writes `count` copies of `element` to `to`.
void fill_with(std::string_view element, std::byte* to, std::uint64_t count);

}  // namespace sluice::detail
