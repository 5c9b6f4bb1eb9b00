#include "arrays/batch.hpp"

#include <cmath>

#include "arrays/chunk_batch.hpp"

namespace sluice::detail {
namespace {

/// The shortest run that is padded to match its page offset in the file. Padding then adds at most
/// 1/32 to a run.
std::size_t shortest_padded_run() { return 32 * page_size(); }

/// Places a piece in its batch's buffer, at or after the offset `used`. A long run gets the same
/// offset within a page as it has in the file, so that `O_DIRECT` can transfer it in place.
void place_in_buffer(Piece& piece, std::size_t used) {
  const BoxPlan& plan = *piece.plan;
  const std::size_t element = plan.element_bytes();
  const Index run = piece.box.run_in(plan.extents);
  const std::uint64_t in_file = plan.offset_of(piece.box.start);
  if (plan.form != StorageForm::contiguous || product(run) * element < shortest_padded_run() ||
      in_file % element != 0) {
    piece.offset = round_up(used, element);
    return;
  }
  const Index file_strides = row_major(plan.extents, element);
  std::uint64_t reach = element;
  for (unsigned axis = max_rank; axis-- > 0;) {
    if (run[axis] < piece.box.extents[axis]) reach += (file_strides[axis] - reach) % page_size();
    piece.layout.strides[axis] = reach;
    reach *= piece.box.extents[axis];
  }
  piece.offset = used + (in_file - used) % page_size();
}

std::uint64_t blocks_in(const Piece& piece) {
  if (!piece.plan->blocks) return 0;
  std::uint64_t count = 1;
  for (unsigned axis = 0; axis < max_rank; ++axis)
    count *= divide_up(piece.box.extents[axis], piece.plan->blocks->extents[axis]);
  return count;
}

/// The buffer space and result words that each chunk of a plan needs in addition to its values.
struct ChunkNeeds {
  ChunkNeeds(const BoxPlan& plan, bool is_on_host) {
    if (plan.form == StorageForm::new_chunks) {
      const kernels::DeflateChunk chunk = deflate_chunk(plan.grain(), plan.element_bytes(), 0);
      bytes = chunk.workspace_bytes();
      results = chunk.blocks();
      growth = max_stored_bytes(chunk) - std::size_t{chunk.count} * chunk.width;
    } else if (plan.has_chunks() && !is_on_host) {
      bytes = ChunkRanges::room_for(plan.largest_chunk);
    }
  }

  std::size_t bytes = 0;
  std::size_t results = 0;
  /// How much longer than its values a compressed chunk can be. The chunk overwrites the values.
  std::size_t growth = 0;
};

/// The box that batches are cut from: the stored box, rounded up to whole chunks.
IndexBox bounds_of(const BoxPlan& plan) {
  IndexBox all{{}, plan.extents};
  for (unsigned axis = 0; plan.has_chunks() && axis < max_rank; ++axis)
    all.extents[axis] = round_up(all.extents[axis], (*plan.stored.chunk_extents)[axis]);
  return all;
}

std::uint64_t chunks_in(const BoxPlan& plan, const IndexBox& box) {
  return plan.has_chunks() ? chunks_intersecting(box, *plan.stored.chunk_extents).count() : 0;
}

/// Whether the stored bytes of `box` can move directly to or from the View, without a buffer.
bool can_transfer_in_place(const BoxPlan& plan, const IndexBox& box, bool is_on_host) {
  const Space space = plan.memory.space;
  return (is_on_host ? is_host_memory(space) : kind_of(space) == MemoryKind::device) &&
         !plan.conversion && !plan.is_always_copied && box.within(plan.wanted) == box &&
         is_row_major(plan.memory_of(box).layout);
}

/// The stored size of `box` before any compression. Chunks count in full.
std::uint64_t bytes_to_move(const BoxPlan& plan, const IndexBox& box) {
  return (plan.has_chunks() ? chunks_in(plan, box) * product(plan.grain()) : box.count()) *
         plan.element_bytes();
}

}  // namespace

StageWork Batch::stages(Direction direction, std::byte* buffer, std::uint64_t* first) const {
  StageWork work{direction};
  for (const Piece& piece : pieces) {
    const BoxPlan& plan = *piece.plan;
    std::byte* values = piece.values(buffer);
    std::uint64_t* own_results = first + piece.first_result;
    if (plan.blocks) {
      std::uint64_t* checksums = own_results + (plan.conversion ? 1 : 0);
      plan.for_each_block_runs(piece.box, piece.layout, [&](auto runs, std::uint64_t offset) {
        runs.first = reinterpret_cast<const kernels::u8*>(values + offset);
        runs.checksums = std::exchange(checksums, checksums + runs.blocks());
        work.checksums.push_back(runs);
      });
    }
    if (!piece.offset) continue;
    const IndexBox wanted = piece.box.within(plan.wanted);
    const StridedMemory view = plan.memory_of(wanted);
    StridedLayout stored = piece.layout;
    stored.extents = wanted.extents;
    values += offset_by(stored.strides, wanted.relative_to(piece.box.start).start);
    const kernels::Conversion* conversion = plan.conversion ? &*plan.conversion : nullptr;
    work.copies.push_back(
        direction == Direction::read
            ? StridedCopy{view.data, view.layout, values, stored, conversion, own_results}
            : StridedCopy{values, stored, view.data, view.layout, conversion, own_results});
  }
  return work;
}

std::vector<Segment> segments_of(const ChunkRanges& ranges, std::byte* buffer, Space space) {
  std::vector<Segment> all;
  all.reserve(ranges.ranges.size());
  for (const auto& [in_file, place] : ranges.ranges)
    all.push_back({{buffer + place, in_file.size, space}, in_file.offset});
  return all;
}

std::vector<Segment> Batch::segments(std::byte* buffer, Space space) const {
  if (ranges) return segments_of(*ranges, buffer + chunks_offset(), space);
  std::vector<Segment> all;
  // One GPU copy cannot span two allocations, so only segments that are adjacent within the buffer
  // are merged.
  bool is_last_in_buffer = false;
  for (const Piece& piece : pieces) {
    const Index run = piece.box.run_in(piece.plan->extents);
    const std::size_t bytes = product(run) * piece.layout.element_bytes;
    std::byte* values = piece.values(buffer);
    piece.box.for_each(run, [&](const Index& start) {
      const Index within = IndexBox{start}.relative_to(piece.box.start).start;
      Segment next{{values + offset_by(piece.layout.strides, within), bytes, space},
                   piece.plan->offset_of(start)};
      if (is_last_in_buffer && piece.offset) {
        const auto [last, offset] = all.back();
        if (offset + last.size() == next.offset &&
            static_cast<std::byte*>(last.data()) + last.size() == next.memory.data()) {
          next = {{last.data(), last.size() + bytes, space}, offset};
          all.pop_back();
        }
      }
      all.push_back(next);
      is_last_in_buffer = piece.offset.has_value();
    });
  }
  return all;
}

Batcher::Limits Batcher::limits_for_device(std::size_t capacity, const Options& options) {
  // From about this row length on, a GPU's cache coalesces a transposition's stores into whole
  // sectors.
  constexpr std::size_t row_bytes = 64;
  constexpr std::size_t pieces_in_batch = 64;
  // Reserve part of the capacity for padding and checksums.
  std::size_t bytes = capacity - std::min(capacity, capacity / 16 + 2 * page_size());
  if (options.piece != 0) bytes = std::min(bytes, pieces_in_batch * options.piece);
  return {{bytes, row_bytes}, {bytes, row_bytes}, capacity, false};
}

bool Batcher::fits(const BoxPlan& plan, const Limits& limits) {
  constexpr std::size_t smallest_block = 1 * kib;
  const std::uint64_t bytes =
      bytes_to_move(plan, IndexBox{{}, plan.grain()}.within({{}, plan.extents}));
  const bool has_tiny_blocks =
      plan.blocks && plan.blocks->count() > 1 &&
      product(plan.blocks->extents) * plan.element_bytes() < smallest_block;
  return !has_tiny_blocks && plan.form != StorageForm::other_chunks &&
         bytes + ChunkNeeds(plan, false).bytes <=
             limits_for_device(limits.capacity, {}).in_order.bytes;
}

Batcher::Batcher(std::span<BoxPlan* const> plans, const Limits& limits)
    : limits_(limits), plans_(plans) {
  double batches = 0;
  for (const BoxPlan* plan : plans) {
    bytes_left_ += plan->wanted_bytes();
    batches += static_cast<double>(bytes_to_move(*plan, plan->wanted)) /
               static_cast<double>(within_capacity(*plan, limits.in_order).bytes);
  }
  count_ = static_cast<std::uint64_t>(std::ceil(batches));
}

std::uint64_t Batcher::count() const { return count_; }

std::size_t Batcher::scratch_for_all() const {
  std::size_t all = 2 * page_size();
  for (const BoxPlan* plan : plans_) {
    const ChunkNeeds each(*plan, false);
    // The last term is for the checksums and for alignment.
    all += bytes_to_move(*plan, plan->wanted) +
           chunks_in(*plan, plan->wanted) * (each.bytes + each.growth + 8 * each.results + 512);
  }
  return all;
}

Tiling::Size Batcher::within_capacity(const BoxPlan& plan, Tiling::Size size) const {
  const std::size_t extra = ChunkNeeds(plan, limits_.is_on_host).bytes;
  if (extra == 0 || limits_.is_on_host) return size;
  const std::size_t chunk_bytes = product(plan.grain()) * plan.element_bytes();
  // Values that go straight into the View need no buffer space, and larger transfers are faster.
  const bool is_in_place = can_transfer_in_place(plan, plan.hull_of(plan.grain()), false);
  const std::size_t each = is_in_place ? std::max(extra, chunk_bytes / 2) : chunk_bytes + extra;
  size.bytes = std::max<std::size_t>(size.bytes / each, 1) * chunk_bytes;
  return size;
}

Tiling::Size Batcher::size_for(const BoxPlan& plan) const {
  return is_in_row_order(plan.memory.layout) ? limits_.in_order : limits_.transposed;
}

bool Batcher::add(Batch& batch, BoxPlan& plan, IndexBox tile) const {
  // Only the DEFLATE encoder and decoder need whole chunks.
  const bool is_coded = plan.form == StorageForm::new_chunks ||
                        (plan.form == StorageForm::indexed_chunks && !limits_.is_on_host);
  if (plan.form != StorageForm::contiguous)
    tile = tile.within(plan.hull_of(is_coded      ? plan.grain()
                                    : plan.blocks ? plan.blocks->extents
                                                  : all_ones));
  Piece piece{&plan, tile, row_major_layout(tile.extents, plan.element_bytes()), std::nullopt,
              batch.results};
  const bool is_in_place = can_transfer_in_place(plan, tile, limits_.is_on_host);
  const bool compresses = plan.form == StorageForm::new_chunks;
  // Leave one page in front, so that compressed chunks can move to the page offset that they have
  // in the file.
  if (!is_in_place)
    place_in_buffer(piece, std::max(batch.buffer_bytes, compresses ? page_size() : 0));
  const ChunkNeeds each(plan, limits_.is_on_host);
  const std::uint64_t chunks = chunks_in(plan, tile);
  const std::uint64_t stored_bytes = batch.stored_bytes + bytes_to_move(plan, tile);
  const std::size_t buffer_bytes =
      is_in_place  ? batch.buffer_bytes
      : compresses ? *piece.offset + bytes_to_move(plan, tile) + chunks * each.growth
                   : *piece.offset + piece.layout.reach();
  const std::size_t chunks_bytes = batch.chunks_bytes + chunks * each.bytes;
  std::size_t results = batch.results + (plan.conversion ? 1 : 0) + blocks_in(piece);
  if (is_coded) piece.first_chunk_result = results;
  results += compresses ? chunks * each.results : is_coded ? 1 : 0;
  const std::size_t room = std::max<std::uint64_t>(buffer_bytes, stored_bytes + page_size()) +
                           8 * (results + 1) + (chunks_bytes > 0 ? page_size() + chunks_bytes : 0);
  if (!batch.pieces.empty() &&
      (batch.pieces.front().plan->storage != plan.storage || batch.form() != plan.form ||
       plan.is_decoded() || stored_bytes > size_for(plan).bytes || room > limits_.capacity))
    return false;
  batch.pieces.push_back(piece);
  batch.stored_bytes = stored_bytes;
  batch.buffer_bytes = buffer_bytes;
  batch.chunks_bytes = chunks_bytes;
  batch.results = results;
  batch.can_find_faults |= plan.conversion.has_value() || (is_coded && !compresses);
  return true;
}

Batch Batcher::take_pieces() {
  Batch batch;
  const std::lock_guard lock(mutex_);
  while (!plans_.empty()) {
    BoxPlan& plan = *plans_.front();
    if (!tiling_) {
      StridedLayout order = plan.memory.layout;
      order.element_bytes = plan.element_bytes();
      tiling_.emplace(plan.wanted, order, within_capacity(plan, size_for(plan)), plan.grain(),
                      bounds_of(plan).extents);
    }
    const IndexBox tile = tiling_->tile(next_tile_);
    if (!add(batch, plan, tile)) break;
    bytes_left_ -= tile.within(plan.wanted).count() * plan.element_bytes();
    if (++next_tile_ < tiling_->count()) continue;
    plans_ = plans_.subspan(1);
    tiling_.reset();
    next_tile_ = 0;
  }
  batch.bytes_to_follow = bytes_left_;
  batch.number = next_number_++;
  return batch;
}

std::optional<Batch> Batcher::next() {
  Batch batch = take_pieces();
  if (batch.pieces.empty()) return std::nullopt;
  if (const BoxPlan& first = *batch.pieces.front().plan; first.table && !limits_.is_on_host)
    batch.ranges.emplace(chunks_to_read(batch), first.source->file->size(), true);
  return batch;
}

std::vector<Batch> Batcher::all() {
  std::vector<Batch> batches;
  while (auto batch = next()) batches.push_back(std::move(*batch));
  return batches;
}

void Batcher::stop() {
  const std::lock_guard lock(mutex_);
  plans_ = {};
}

}  // namespace sluice::detail
