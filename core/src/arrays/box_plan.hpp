#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "codecs/stages.hpp"
#include "formats/description.hpp"
#include "memory/strided_memory.hpp"
#include "storage/storage_state.hpp"

namespace sluice::detail {

/// A View with the axes of a stored array, and the index at which it lies in that array.
struct PlacedView {
  [[nodiscard]] IndexBox box() const { return {start, memory.layout.extents}; }

  StridedMemory memory;
  Index start{};
};

/// How the values of a box are stored.
enum class Form {
  contiguous,
  /// Only its format's `Decoder` can give them.
  decoded,
  /// In chunks that kernels can read: with no filter, or compressed by Sluice.
  plain_chunks,
  indexed_chunks,
  /// In chunks that take the CPU.
  other_chunks,
  /// In chunks that are being compressed.
  new_chunks,
};

/// What one stored box and one View have in common, and the stages between the two. Its indices
/// count from the box's start, in the file's order of axes.
struct BoxPlan {
  /// `array` must outlast the plan. The box and the View have some elements in common.
  BoxPlan(const ArrayHeading& array, const StoredBox& stored, const PlacedView& view,
          const std::optional<kernels::Conversion>& conversion);

  [[nodiscard]] std::size_t element_bytes() const { return array->element_bytes(); }
  [[nodiscard]] std::uint64_t wanted_bytes() const { return wanted.count() * element_bytes(); }
  [[nodiscard]] std::uint64_t offset_of(const Index& index) const {
    return stored.offset + offset_by(row_major(extents, element_bytes()), index);
  }
  /// The View's part for a box within `wanted`.
  [[nodiscard]] StridedMemory memory_of(const IndexBox& box) const {
    return memory.part(box.relative_to(wanted.start));
  }
  [[nodiscard]] bool is_decoded() const { return form == Form::decoded; }
  [[nodiscard]] bool has_chunks() const { return stored.chunk_extents.has_value(); }
  /// For a read of chunks, on a caller's thread.
  void locate_chunks();
  /// For a write of chunks.
  void prepare_new_chunks();
  /// The wanted box, and the rest of each block or chunk of these extents that it meets.
  [[nodiscard]] IndexBox hull_of(const Index& unit) const;
  /// Whether the engine alone can move it, as one range of the file.
  [[nodiscard]] bool needs_no_stage() const;
  /// Batches take whole boxes of these extents.
  [[nodiscard]] Index grain() const;

  /// The checksum blocks of a box of whole blocks that lies as `layout` says. `visit` gets them
  /// with no addresses, and the offset of their first byte.
  void for_each_block_runs(
      const IndexBox& box, const StridedLayout& layout,
      const std::function<void(kernels::BlockRuns, std::uint64_t)>& visit) const;

  // For messages.
  [[nodiscard]] std::string title() const;
  [[nodiscard]] Index index_in_array(Index index) const;
  [[nodiscard]] std::string index_text(const Index& index) const;

  const ArrayHeading* array;
  StoredBox stored;
  Index extents;
  IndexBox wanted;
  /// That of the wanted box.
  StridedMemory memory;
  Form form = Form::contiguous;
  /// The chunks that a read needs, and the most bytes that one has with its side index.
  std::shared_ptr<const ChunkTable> table;
  std::size_t largest_chunk = 0;
  /// Those that a write makes.
  std::unique_ptr<ChunkTable> new_table;
  std::optional<Blocks> blocks;
  std::optional<kernels::Conversion> conversion;
  /// The View's own bytes never go to the file. So the checksums fit what is written, even if
  /// another thread or stream changes the View meanwhile.
  bool is_always_copied = false;

  /// Null if the engine has no part in it.
  StorageState* storage = nullptr;
  /// For a read.
  const ArrayDescription* source = nullptr;
  /// Those that a write has taken.
  std::vector<std::uint64_t> checksums;
};

}  // namespace sluice::detail
