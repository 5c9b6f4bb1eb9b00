#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/index_box.hpp"
#include "formats/open_file.hpp"

// Arrays that are stored in chunks of one shape, each with its own offset and size. A chunk at the
// array's edge is stored in full, even if only part of it is inside the array.
namespace sluice::detail {

struct StoredChunk {
  bool operator==(const StoredChunk&) const = default;
  [[nodiscard]] bool is_written() const { return size > 0; }

  std::uint64_t offset = 0;
  std::uint32_t size = 0;
  /// One bit for each filter that the writer skipped.
  std::uint32_t skipped_filters = 0;
  /// The size of Sluice's side index, which directly follows the chunk.
  std::uint32_t index_bytes = 0;
};

/// The box of chunk coordinates of the chunks that intersect `elements`.
[[nodiscard]] IndexBox chunks_intersecting(const IndexBox& elements, const Index& chunk);

/// The locations of a box of chunks, in row-major order.
struct ChunkTable {
  /// All chunks start out as unwritten.
  ChunkTable(const IndexBox& elements, const Index& chunk_extents)
      : extents(chunk_extents),
        numbers(chunks_intersecting(elements, extents)),
        all(numbers.count()) {}

  /// The index in `all` of the chunk with these chunk coordinates.
  [[nodiscard]] std::size_t place_of(const Index& chunk) const {
    return offset_by(steps, chunk) - offset_by(steps, numbers.start);
  }
  /// For each chunk that intersects `elements`, calls `visit` with its index in `all` and its full
  /// box.
  template <class Visit>
  void for_each(const IndexBox& elements, const Visit& visit) const {
    chunks_intersecting(elements, extents).for_each(all_ones, [&](const Index& chunk) {
      IndexBox box{chunk, extents};
      for (unsigned axis = 0; axis < max_rank; ++axis) box.start[axis] *= extents[axis];
      visit(place_of(chunk), box);
    });
  }

  Index extents;
  IndexBox numbers;
  std::vector<StoredChunk> all;
  Index steps = row_major(numbers.extents, 1);
};

/// Uninitialized memory, so that a chunk's declared size costs nothing until the memory is touched.
class ChunkBuffer {
 public:
  /// Returns `size` bytes. The contents are lost if the buffer has to grow.
  std::span<std::byte> ensure_size(std::size_t size);
  [[nodiscard]] const std::byte* data() const { return memory_.get(); }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }

 private:
  std::unique_ptr<std::byte[]> memory_;  // NOLINT(modernize-avoid-c-arrays)
  std::size_t capacity_ = 0;
};

/// The interface through which a format locates and decodes the chunks of a stored box.
class ChunkGrid {
 public:
  /// One thread's memory for undoing filters.
  using Buffers = std::array<ChunkBuffer, 2>;

  virtual ~ChunkGrid() = default;

  /// Locates at least the chunks that intersect `wanted`, and checks that they are inside the file.
  /// Must run on a caller's thread.
  [[nodiscard]] virtual std::shared_ptr<const ChunkTable> locate(const IndexBox& wanted) const = 0;
  /// Undoes the filters, and returns the chunk's values, which are in `stored` or in one of the
  /// buffers. Throws `wrong_bytes` unless their size is exactly that of a chunk.
  [[nodiscard]] virtual const std::byte* unfilter(std::span<const std::byte> stored,
                                                  std::uint32_t skipped_filters,
                                                  Buffers& buffers) const = 0;

  /// Sets the `index_bytes` of the table's chunks. Requires a `side_index_list`. `title` names the
  /// array in messages.
  void add_side_indexes(ChunkTable& table, const std::string& title) const;
  [[nodiscard]] std::size_t chunk_bytes() const { return product(extents) * fill_value.size(); }

  const OpenFile* file = nullptr;
  /// Distinguishes this grid from the file's other grids.
  std::uint64_t identity = 0;
  /// The extents of one chunk, and of the part of the grid that holds values.
  Index extents = all_ones;
  Index held = all_ones;
  /// The bytes of one element.
  std::string fill_value;
  bool has_filters = false;
  /// If Sluice compressed the chunks, the file offset of the list of their side indexes' sizes.
  std::optional<std::uint64_t> side_index_list;
};

/// Maps the stored bytes of some chunks to a page-aligned buffer. Chunks that are adjacent in the
/// file form one range. A long range is rounded to whole pages in both file and buffer, so that
/// `O_DIRECT` can fill it.
struct ChunkRanges {
  struct Range {
    Extent in_file;
    std::size_t in_buffer;
  };

  /// With `is_for_kernels`, the ranges include the side indexes, and fewer are padded because GPU
  /// scratch memory is scarce.
  ChunkRanges(std::span<const StoredChunk* const> chunks, std::uint64_t file_size,
              bool is_for_kernels);
  /// The most that a chunk of `size` bytes adds to `bytes` with `is_for_kernels`.
  [[nodiscard]] static std::size_t room_for(std::size_t size) { return size + size / 4 + 32; }

  std::vector<Range> ranges;
  /// Each chunk's offset in the buffer.
  std::vector<std::size_t> places;
  std::size_t bytes = 0;
};

}  // namespace sluice::detail
