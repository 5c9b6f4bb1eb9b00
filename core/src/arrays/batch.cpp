#include "arrays/batch.hpp"

namespace sluice::detail {
namespace {

/// Padding such a run to its page adds at most a 32nd.
std::size_t shortest_padded_run() { return 32 * page_size(); }

/// Gives a piece the place in its batch's buffer, from `used` on. A long run lies at the same place
/// in its page as in the file, so that a drive can reach it there.
void place_in_buffer(Piece& piece, std::size_t used) {
  const ChunkPlan& chunk = *piece.chunk;
  const std::size_t element = chunk.element_bytes();
  const Index run = piece.box.run_in(chunk.extents);
  const std::uint64_t in_file = chunk.offset_of(piece.box.start);
  if (chunk.is_decoded() || product(run) * element < shortest_padded_run() ||
      in_file % element != 0) {
    piece.offset = round_up(used, element);
    return;
  }
  const Index file_strides = row_major(chunk.extents, element);
  std::uint64_t reach = element;
  for (unsigned axis = max_rank; axis-- > 0;) {
    if (run[axis] < piece.box.extents[axis]) reach += (file_strides[axis] - reach) % page_size();
    piece.layout.strides[axis] = reach;
    reach *= piece.box.extents[axis];
  }
  piece.offset = used + (in_file - used) % page_size();
}

std::uint64_t blocks_in(const Piece& piece) {
  if (!piece.chunk->blocks) return 0;
  std::uint64_t count = 1;
  for (unsigned axis = 0; axis < max_rank; ++axis)
    count *= divide_up(piece.box.extents[axis], piece.chunk->blocks->extents[axis]);
  return count;
}

}  // namespace

StageWork Batch::stages(Direction direction, std::byte* buffer, std::uint64_t* first) const {
  StageWork work{direction};
  for (const Piece& piece : pieces) {
    const ChunkPlan& chunk = *piece.chunk;
    std::byte* values = piece.values(buffer);
    std::uint64_t* own_results = first + piece.first_result;
    if (chunk.blocks) {
      std::uint64_t* checksums = own_results + (chunk.conversion ? 1 : 0);
      chunk.for_each_block_runs(piece.box, piece.layout, [&](auto runs, std::uint64_t offset) {
        runs.first = reinterpret_cast<const kernels::u8*>(values + offset);
        runs.checksums = std::exchange(checksums, checksums + runs.blocks());
        work.checksums.push_back(runs);
      });
    }
    if (!piece.offset) continue;
    const IndexBox wanted = piece.box.within(chunk.wanted);
    const StridedMemory view = chunk.memory_of(wanted);
    StridedLayout stored = piece.layout;
    stored.extents = wanted.extents;
    values += offset_by(stored.strides, wanted.relative_to(piece.box.start).start);
    const kernels::Conversion* conversion = chunk.conversion ? &*chunk.conversion : nullptr;
    work.copies.push_back(
        direction == Direction::read
            ? StridedCopy{view.data, view.layout, values, stored, conversion, own_results}
            : StridedCopy{values, stored, view.data, view.layout, conversion, own_results});
  }
  return work;
}

std::vector<Segment> Batch::segments(std::byte* buffer, Space space) const {
  std::vector<Segment> all;
  // One copy by a GPU cannot span two allocations, so only neighbours in the buffer are joined.
  bool is_last_in_buffer = false;
  for (const Piece& piece : pieces) {
    const Index run = piece.box.run_in(piece.chunk->extents);
    const std::size_t bytes = product(run) * piece.layout.element_bytes;
    std::byte* values = piece.values(buffer);
    piece.box.for_each(run, [&](const Index& start) {
      const Index within = IndexBox{start}.relative_to(piece.box.start).start;
      Segment next{{values + offset_by(piece.layout.strides, within), bytes, space},
                   piece.chunk->offset_of(start)};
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
  // A GPU's cache joins the stores of a transposition into whole sectors from about this size on.
  constexpr std::size_t row_bytes = 64;
  constexpr std::size_t pieces_in_batch = 64;
  // The rest is for padding and for checksums.
  std::size_t bytes = capacity - std::min(capacity, capacity / 16 + 2 * page_size());
  if (options.piece != 0) bytes = std::min(bytes, pieces_in_batch * options.piece);
  return {{bytes, row_bytes}, {bytes, row_bytes}, capacity, false};
}

bool Batcher::fits(const ChunkPlan& chunk, const Limits& limits) {
  constexpr std::size_t smallest_block = 1 * kib;
  const std::uint64_t grain = IndexBox{{}, chunk.grain()}.within({{}, chunk.extents}).count();
  const std::uint64_t bytes = grain * chunk.element_bytes();
  const bool has_tiny_blocks = chunk.blocks && chunk.blocks->count() > 1 && bytes < smallest_block;
  return !has_tiny_blocks && bytes <= limits_for_device(limits.capacity, {}).in_order.bytes;
}

Batcher::Batcher(std::span<ChunkPlan* const> chunks, const Limits& limits)
    : limits_(limits), chunks_(chunks) {
  for (const ChunkPlan* chunk : chunks) wanted_bytes_ += chunk->wanted_bytes();
  bytes_left_ = wanted_bytes_;
}

std::uint64_t Batcher::count() const { return divide_up(wanted_bytes_, limits_.in_order.bytes); }

Tiling::Size Batcher::size_for(const ChunkPlan& chunk) const {
  return is_in_row_order(chunk.memory.layout) ? limits_.in_order : limits_.transposed;
}

bool Batcher::add(Batch& batch, ChunkPlan& chunk, const IndexBox& tile) const {
  Piece piece{&chunk, tile, row_major_layout(tile.extents, chunk.element_bytes()), std::nullopt,
              batch.results};
  const MemoryKind kind = kind_of(chunk.memory.space);
  const bool is_in_place =
      (limits_.is_on_host ? is_host_memory(chunk.memory.space) : kind == MemoryKind::device) &&
      !chunk.conversion && !chunk.is_always_copied && tile.within(chunk.wanted) == tile &&
      is_row_major(chunk.memory_of(tile).layout);
  if (!is_in_place) place_in_buffer(piece, batch.buffer_bytes);
  const std::uint64_t stored_bytes = batch.stored_bytes + piece.layout.bytes();
  const std::size_t buffer_bytes =
      is_in_place ? batch.buffer_bytes : *piece.offset + piece.layout.reach();
  const std::size_t results = batch.results + (chunk.conversion ? 1 : 0) + blocks_in(piece);
  if (!batch.pieces.empty() &&
      (batch.pieces.front().chunk->storage != chunk.storage || chunk.is_decoded() ||
       stored_bytes > size_for(chunk).bytes ||
       std::max<std::uint64_t>(buffer_bytes, stored_bytes + page_size()) + 8 * (results + 1) >
           limits_.capacity))
    return false;
  batch.pieces.push_back(piece);
  batch.stored_bytes = stored_bytes;
  batch.buffer_bytes = buffer_bytes;
  batch.results = results;
  batch.converts |= chunk.conversion.has_value();
  return true;
}

std::optional<Batch> Batcher::next() {
  Batch batch;
  const std::lock_guard lock(mutex_);
  while (!chunks_.empty()) {
    ChunkPlan& chunk = *chunks_.front();
    if (!tiling_) {
      StridedLayout order = chunk.memory.layout;
      order.element_bytes = chunk.element_bytes();
      tiling_.emplace(chunk.wanted, order, size_for(chunk), chunk.grain(), chunk.extents);
    }
    const IndexBox tile = tiling_->tile(next_tile_);
    if (!add(batch, chunk, tile)) break;
    bytes_left_ -= tile.within(chunk.wanted).count() * chunk.element_bytes();
    if (++next_tile_ < tiling_->count()) continue;
    chunks_ = chunks_.subspan(1);
    tiling_.reset();
    next_tile_ = 0;
  }
  batch.bytes_to_follow = bytes_left_;
  return batch.pieces.empty() ? std::nullopt : std::optional(std::move(batch));
}

std::vector<Batch> Batcher::all() {
  std::vector<Batch> batches;
  while (auto batch = next()) batches.push_back(std::move(*batch));
  return batches;
}

void Batcher::stop() {
  const std::lock_guard lock(mutex_);
  chunks_ = {};
}

}  // namespace sluice::detail
