#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "codecs/stages.hpp"
#include "formats/description.hpp"
#include "memory/strided_memory.hpp"
#include "storage/storage_state.hpp"

namespace sluice::detail {

/// A View with the same axes as a stored array, and the View's start index in that array.
struct PlacedView {
  [[nodiscard]] IndexBox box() const { return {start, memory.layout.extents}; }

  StridedMemory memory;
  Index start{};
};

/// How the values of a box are stored.
enum class StorageForm {
  contiguous,
  /// Only the format's `Decoder` can read the values.
  decoded,
  /// Chunks that GPU kernels can read: unfiltered, or compressed by Sluice with a side index.
  plain_chunks,
  indexed_chunks,
  /// Chunks that the CPU has to decode.
  other_chunks,
  /// Chunks that a write is compressing.
  new_chunks,
};

/// The intersection of one stored box and one View, and the stages between the two. All indices are
/// relative to the box's start, in the file's axis order.
struct BoxPlan {
  /// `array` must outlive the plan. The box and the View must intersect.
  BoxPlan(const ArraySpec& array, const StoredBox& stored, const PlacedView& view,
          const std::optional<kernels::Conversion>& conversion);

  [[nodiscard]] std::size_t element_bytes() const { return array->element_bytes(); }
  [[nodiscard]] std::uint64_t wanted_bytes() const { return wanted.count() * element_bytes(); }
  [[nodiscard]] std::uint64_t offset_of(const Index& index) const {
    return stored.offset + offset_by(row_major(extents, element_bytes()), index);
  }
  /// The part of the View that corresponds to `box`, which must be inside `wanted`.
  [[nodiscard]] StridedMemory memory_of(const IndexBox& box) const {
    return memory.part(box.relative_to(wanted.start));
  }
  [[nodiscard]] bool is_decoded() const { return form == StorageForm::decoded; }
  [[nodiscard]] bool has_chunks() const { return stored.chunk_extents.has_value(); }
  /// Finds the chunks that a read needs, and sets `form`. Must run on a caller's thread.
  void locate_chunks();
  /// Sets the plan up for a write that compresses the box into chunks.
  void prepare_new_chunks();
  /// `wanted`, grown to whole blocks or chunks with the extents `unit`, and clipped to the box.
  [[nodiscard]] IndexBox hull_of(const Index& unit) const;
  /// Whether one plain transfer of one file range can move the wanted elements.
  [[nodiscard]] bool needs_no_stage() const;
  /// The extents of the smallest unit of a batch. Tiles are multiples of this unit.
  [[nodiscard]] Index grain() const;

  /// Calls `visit` with the checksum blocks of `box`, which consists of whole blocks and has
  /// `layout` in memory. Each call gets a `BlockRuns` without addresses, and the offset of its
  /// first byte.
  void for_each_block_runs(
      const IndexBox& box, const StridedLayout& layout,
      const std::function<void(kernels::BlockRuns, std::uint64_t)>& visit) const;

  // These three serve error messages.
  [[nodiscard]] std::string title() const;
  [[nodiscard]] Index index_in_array(Index index) const;
  [[nodiscard]] std::string index_text(const Index& index) const;

  const ArraySpec* array;
  StoredBox stored;
  Index extents;
  IndexBox wanted;
  /// The part of the View that corresponds to `wanted`.
  StridedMemory memory;
  StorageForm form = StorageForm::contiguous;
  /// The chunks that a read needs, and the size of the largest one including its side index.
  std::shared_ptr<const ChunkTable> table;
  std::size_t largest_chunk = 0;
  /// The chunks that a write produces.
  std::unique_ptr<ChunkTable> new_table;
  std::optional<Blocks> blocks;
  std::optional<kernels::Conversion> conversion;
  /// Forces a write to copy the values to a buffer first. The checksums then match the written
  /// bytes even if another thread or stream changes the View meanwhile.
  bool is_always_copied = false;

  /// The storage to transfer from or to. Null if the plan itself transfers nothing, as when a
  /// `Decoder` reads the values.
  StorageState* storage = nullptr;
  /// The array that a read takes its values from. Null for a write.
  const ArrayDescription* source = nullptr;
  /// The checksums that a write has computed.
  std::vector<std::uint64_t> checksums;
};

}  // namespace sluice::detail
