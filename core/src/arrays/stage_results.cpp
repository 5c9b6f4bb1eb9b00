#include "arrays/stage_results.hpp"

#include "codecs/conversions.hpp"
#include "formats/chunk_reader.hpp"
#include "memory/copy_stream.hpp"

namespace sluice::detail {
namespace {

[[noreturn]] void fail_as_damaged(const BoxPlan& plan, std::uint64_t block) {
  Index start = index_at(plan.blocks->along, block);
  for (unsigned axis = 0; axis < max_rank; ++axis) start[axis] *= plan.blocks->extents[axis];
  fail(ErrorKind::wrong_bytes,
       "{} is damaged: the block of values from the index {} on does not match its checksum",
       plan.title(), plan.index_text(start));
}

/// The bytes of one element before its conversion.
std::string element_at(const BoxPlan& plan, const Index& index) {
  const ArrayDescription* source = plan.source;
  const StridedMemory view = plan.memory_of({index});
  std::string element(source != nullptr ? plan.element_bytes() : view.layout.element_bytes, '\0');
  auto* bytes = reinterpret_cast<std::byte*>(element.data());
  if (source == nullptr)
    copy_and_wait(copier_for(view.space, view.device), bytes, view.data, element.size());
  else if (plan.is_decoded())
    source->decoder->read({index}, bytes);
  else if (plan.table)
    ChunkReader().read(*plan.stored.grid, *plan.table, {index}, bytes);
  else
    source->file->read_values_into({plan.offset_of(index), element.size()}, bytes);
  return element;
}

}  // namespace

StageResults::StageResults(Direction direction, std::span<BoxPlan* const> plans, bool reaches_drive)
    : direction_(direction), expected_(plans) {
  if (reaches_drive) expected_.read_ahead();
  if (direction == Direction::read) return;
  for (BoxPlan* plan : plans) plan->checksums.resize(plan->blocks ? plan->blocks->count() : 0);
}

void StageResults::review(const Batch& batch, const std::uint64_t* results) {
  for (const Piece& piece : batch.pieces) {
    if (direction_ == Direction::read && piece.first_chunk_result &&
        results[*piece.first_chunk_result] == 0) {
      throw UndecodedChunk(
          ErrorKind::wrong_bytes,
          fmt::format("{} is damaged: a chunk from the index {} on does not fit its side index",
                      piece.plan->title(), piece.plan->index_text(piece.box.start)));
    }
    const std::uint64_t* own = results + piece.first_result;
    if (piece.plan->conversion) note_conversion_error(piece, *own++);
    if (piece.plan->blocks) review_checksums(piece, own);
  }
}

void StageResults::review_checksums(const Piece& piece, const std::uint64_t* found) {
  BoxPlan& plan = *piece.plan;
  plan.for_each_block_runs(piece.box, piece.layout, [&](const kernels::BlockRuns& all, auto) {
    const std::uint64_t count = all.blocks_in_run();
    for (std::uint64_t run = 0; run < all.runs; ++run, found += count) {
      const std::uint64_t number = all.first_number + run * all.number_stride;
      if (direction_ == Direction::write) {
        std::copy_n(found, count, &plan.checksums.at(number));
        continue;
      }
      const std::vector<std::uint64_t> stored = expected_.of(plan, {number, count});
      const std::uint64_t same = std::mismatch(found, found + count, stored.begin()).first - found;
      if (same < count) fail_as_damaged(plan, number + same);
    }
  });
}

void StageResults::note_conversion_error(const Piece& piece, std::uint64_t offset) {
  if (offset == no_error_offset) return;
  const BoxPlan& plan = *piece.plan;
  Index index = piece.box.within(plan.wanted).start;
  for (unsigned axis = 0; axis < max_rank; ++axis) {
    index[axis] += offset / piece.layout.strides[axis];
    offset %= piece.layout.strides[axis];
  }
  // Order by array name, then by index in the file's axis order.
  const auto order = [](const ConversionError& one) {
    const Index whole = one.plan->index_in_array(one.index);
    return std::pair(one.plan->array->name,
                     one.plan->array->is_column_major ? reversed(whole) : whole);
  };
  const std::lock_guard lock(mutex_);
  if (!first_error_ || order({&plan, index}) < order(*first_error_)) first_error_ = {&plan, index};
}

void StageResults::require_all_fit(Values values) const {
  if (!first_error_) return;
  const BoxPlan& plan = *first_error_->plan;
  std::string value = "a value";
  if (values == Values::readable) {
    const std::string element = element_at(plan, first_error_->index);
    value = "the value " +
            value_text(*plan.conversion, reinterpret_cast<const std::byte*>(element.data()));
  }
  fail(ErrorKind::invalid_argument, "{} has {} at the index {}, which does not fit {}",
       plan.title(), value, plan.index_text(first_error_->index),
       to_string(type_with(plan.conversion->to)));
}

}  // namespace sluice::detail
