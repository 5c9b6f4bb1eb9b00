#include "arrays/stage_results.hpp"

#include "codecs/conversions.hpp"
#include "memory/copy_stream.hpp"

namespace sluice::detail {
namespace {

[[noreturn]] void fail_as_damaged(const ChunkPlan& chunk, std::uint64_t block) {
  Index start = index_at(chunk.blocks->along, block);
  for (unsigned axis = 0; axis < max_rank; ++axis) start[axis] *= chunk.blocks->extents[axis];
  fail(ErrorKind::wrong_bytes,
       "{} is damaged: the block of values from the index {} on does not match its checksum",
       chunk.title(), chunk.index_text(start));
}

/// As it is before its conversion.
std::string element_at(const ChunkPlan& chunk, const Index& index) {
  const ArrayDescription* source = chunk.source;
  if (source != nullptr && !source->decoder)
    return source->file->read_values({chunk.offset_of(index), chunk.element_bytes()}, "an array");
  const StridedMemory view = chunk.memory_of({index});
  std::string element(source != nullptr ? chunk.element_bytes() : view.layout.element_bytes, '\0');
  auto* bytes = reinterpret_cast<std::byte*>(element.data());
  source != nullptr
      ? source->decoder->read({index}, bytes)
      : copy_and_wait(copier_for(view.space, view.device), bytes, view.data, element.size());
  return element;
}

}  // namespace

StageResults::StageResults(Direction direction, std::span<ChunkPlan* const> chunks,
                           bool reaches_drive)
    : direction_(direction), expected_(chunks) {
  if (reaches_drive) expected_.read_ahead();
  if (direction == Direction::read) return;
  for (ChunkPlan* chunk : chunks)
    chunk->checksums.resize(chunk->blocks ? chunk->blocks->count() : 0);
}

void StageResults::review(const Batch& batch, const std::uint64_t* results) {
  for (const Piece& piece : batch.pieces) {
    const std::uint64_t* own = results + piece.first_result;
    if (piece.chunk->conversion) note_misfit(piece, *own++);
    if (piece.chunk->blocks) review_checksums(piece, own);
  }
}

void StageResults::review_checksums(const Piece& piece, const std::uint64_t* found) {
  ChunkPlan& chunk = *piece.chunk;
  chunk.for_each_block_runs(piece.box, piece.layout, [&](const kernels::BlockRuns& all, auto) {
    const std::uint64_t count = all.blocks_in_run();
    for (std::uint64_t run = 0; run < all.runs; ++run, found += count) {
      const std::uint64_t number = all.first_number + run * all.number_stride;
      if (direction_ == Direction::write) {
        std::copy_n(found, count, &chunk.checksums.at(number));
        continue;
      }
      const std::vector<std::uint64_t> stored = expected_.of(chunk, {number, count});
      const std::uint64_t same = std::mismatch(found, found + count, stored.begin()).first - found;
      if (same < count) fail_as_damaged(chunk, number + same);
    }
  });
}

void StageResults::note_misfit(const Piece& piece, std::uint64_t offset) {
  if (offset == no_misfit) return;
  const ChunkPlan& chunk = *piece.chunk;
  Index index = piece.box.within(chunk.wanted).start;
  for (unsigned axis = 0; axis < max_rank; ++axis) {
    index[axis] += offset / piece.layout.strides[axis];
    offset %= piece.layout.strides[axis];
  }
  // In the file's order of axes.
  const auto order = [](const Misfit& one) {
    const Index whole = one.chunk->index_in_array(one.index);
    return std::pair(one.chunk->array->name,
                     one.chunk->array->is_by_columns ? reversed(whole) : whole);
  };
  const std::lock_guard lock(mutex_);
  if (!misfit_ || order({&chunk, index}) < order(*misfit_)) misfit_ = {&chunk, index};
}

void StageResults::require_all_fit() const {
  if (!misfit_) return;
  const ChunkPlan& chunk = *misfit_->chunk;
  const std::string element = element_at(chunk, misfit_->index);
  fail(ErrorKind::invalid_argument, "{} has the value {} at the index {}, which does not fit {}",
       chunk.title(),
       value_text(*chunk.conversion, reinterpret_cast<const std::byte*>(element.data())),
       chunk.index_text(misfit_->index), to_string(type_with(chunk.conversion->to)));
}

}  // namespace sluice::detail
