#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/index_box.hpp"
#include "formats/open_file.hpp"

// Values that are stored in chunks of one shape, each in a place and with a size of its own. A
// chunk at the edge is stored whole, whatever part of it lies within the array.
namespace sluice::detail {

struct StoredChunk {
  bool operator==(const StoredChunk&) const = default;
  [[nodiscard]] bool is_written() const { return size > 0; }

  std::uint64_t offset = 0;
  std::uint32_t size = 0;
  /// A bit for each filter that the writer left out.
  std::uint32_t skipped_filters = 0;
  /// Of Sluice's side index, which lies directly behind the chunk.
  std::uint32_t index_bytes = 0;
};

/// The numbers, along each axis, of the chunks that meet some elements.
[[nodiscard]] IndexBox chunks_meeting(const IndexBox& elements, const Index& chunk);

/// Some neighbouring chunks, row-major.
struct ChunkTable {
  /// None of them is written yet.
  ChunkTable(const IndexBox& elements, const Index& chunk_extents)
      : extents(chunk_extents), numbers(chunks_meeting(elements, extents)), all(numbers.count()) {}

  /// The place in `all` of the chunk that has these numbers.
  [[nodiscard]] std::size_t place_of(const Index& chunk) const {
    return offset_by(steps, chunk) - offset_by(steps, numbers.start);
  }
  /// Gives `visit` the place and the whole box of each chunk that meets some elements.
  template <class Visit>
  void for_each(const IndexBox& elements, const Visit& visit) const {
    chunks_meeting(elements, extents).for_each(all_ones, [&](const Index& chunk) {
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

/// Memory that is not initialized, so that a chunk's declared size costs nothing until it is used.
class ChunkBuffer {
 public:
  /// Growing loses the bytes.
  std::span<std::byte> with_room(std::size_t size);
  [[nodiscard]] const std::byte* data() const { return memory_.get(); }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }

 private:
  std::unique_ptr<std::byte[]> memory_;  // NOLINT(modernize-avoid-c-arrays)
  std::size_t capacity_ = 0;
};

/// What a format knows of the chunks of a stored box.
class ChunkGrid {
 public:
  /// One thread's memory for undoing filters.
  using Buffers = std::array<ChunkBuffer, 2>;

  virtual ~ChunkGrid() = default;

  /// At least the chunks that meet `wanted`, all within the file. Only on a caller's thread.
  [[nodiscard]] virtual std::shared_ptr<const ChunkTable> locate(const IndexBox& wanted) const = 0;
  /// Returns the chunk's values, which lie in `stored` or in one of the buffers. Throws
  /// `wrong_bytes` unless there are just as many as a chunk has.
  [[nodiscard]] virtual const std::byte* unfilter(std::span<const std::byte> stored,
                                                  std::uint32_t skipped_filters,
                                                  Buffers& buffers) const = 0;

  /// For a grid that has a `side_index_list`. `title` names its array.
  void add_side_indexes(ChunkTable& table, const std::string& title) const;
  [[nodiscard]] std::size_t chunk_bytes() const { return product(extents) * fill_value.size(); }

  const OpenFile* file = nullptr;
  /// Tells it from the file's other grids.
  std::uint64_t identity = 0;
  /// Of one chunk, and of the part of the grid that holds values.
  Index extents = all_ones;
  Index held = all_ones;
  /// One element.
  std::string fill_value;
  bool has_filters = false;
  /// For chunks that Sluice has compressed: where the list of their side indexes' sizes begins.
  std::optional<std::uint64_t> side_index_list;
};

/// Lays the stored bytes of some chunks out in a buffer that starts at a page. Neighbours in the
/// file are one range, and a long range is whole pages on both sides, so that a drive can fill it.
struct ChunkRanges {
  struct Range {
    Extent in_file;
    std::size_t in_buffer;
  };

  /// Kernels also get the side indexes, and have little memory for padding.
  ChunkRanges(std::span<const StoredChunk* const> chunks, std::uint64_t file_size,
              bool is_for_kernels);
  /// The most that one chunk adds to `bytes` for kernels.
  [[nodiscard]] static std::size_t room_for(std::size_t size) { return size + size / 4 + 32; }

  std::vector<Range> ranges;
  /// For each chunk.
  std::vector<std::size_t> places;
  std::size_t bytes = 0;
};

}  // namespace sluice::detail
