#include "arrays/batch.hpp"

namespace sluice::detail {
namespace {

/// Padding such a run to its page adds at most a 32nd.
std::size_t shortest_padded_run() { return 32 * page_size(); }

/// Gives a piece the place in its batch's buffer, from `used` on. A long run lies at the same place
/// in its page as in the file, so that a drive can reach it there.
void place_in_buffer(Piece& piece, std::size_t used) {
  const BoxPlan& plan = *piece.plan;
  const std::size_t element = plan.element_bytes();
  const Index run = piece.box.run_in(plan.extents);
  const std::uint64_t in_file = plan.offset_of(piece.box.start);
  if (plan.is_decoded() || product(run) * element < shortest_padded_run() ||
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

std::vector<Segment> Batch::segments(std::byte* buffer, Space space) const {
  std::vector<Segment> all;
  // One copy by a GPU cannot span two allocations, so only neighbours in the buffer are joined.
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
  // A GPU's cache joins the stores of a transposition into whole sectors from about this size on.
  constexpr std::size_t row_bytes = 64;
  constexpr std::size_t pieces_in_batch = 64;
  // The rest is for padding and for checksums.
  std::size_t bytes = capacity - std::min(capacity, capacity / 16 + 2 * page_size());
  if (options.piece != 0) bytes = std::min(bytes, pieces_in_batch * options.piece);
  return {{bytes, row_bytes}, {bytes, row_bytes}, capacity, false};
}

bool Batcher::fits(const BoxPlan& plan, const Limits& limits) {
  constexpr std::size_t smallest_block = 1 * kib;
  const std::uint64_t grain = IndexBox{{}, plan.grain()}.within({{}, plan.extents}).count();
  const std::uint64_t bytes = grain * plan.element_bytes();
  const bool has_tiny_blocks = plan.blocks && plan.blocks->count() > 1 && bytes < smallest_block;
  return !has_tiny_blocks && bytes <= limits_for_device(limits.capacity, {}).in_order.bytes;
}

Batcher::Batcher(std::span<BoxPlan* const> plans, const Limits& limits)
    : limits_(limits), plans_(plans) {
  for (const BoxPlan* plan : plans) wanted_bytes_ += plan->wanted_bytes();
  bytes_left_ = wanted_bytes_;
}

std::uint64_t Batcher::count() const { return divide_up(wanted_bytes_, limits_.in_order.bytes); }

Tiling::Size Batcher::size_for(const BoxPlan& plan) const {
  return is_in_row_order(plan.memory.layout) ? limits_.in_order : limits_.transposed;
}

bool Batcher::add(Batch& batch, BoxPlan& plan, const IndexBox& tile) const {
  Piece piece{&plan, tile, row_major_layout(tile.extents, plan.element_bytes()), std::nullopt,
              batch.results};
  const MemoryKind kind = kind_of(plan.memory.space);
  const bool is_in_place =
      (limits_.is_on_host ? is_host_memory(plan.memory.space) : kind == MemoryKind::device) &&
      !plan.conversion && !plan.is_always_copied && tile.within(plan.wanted) == tile &&
      is_row_major(plan.memory_of(tile).layout);
  if (!is_in_place) place_in_buffer(piece, batch.buffer_bytes);
  const std::uint64_t stored_bytes = batch.stored_bytes + piece.layout.bytes();
  const std::size_t buffer_bytes =
      is_in_place ? batch.buffer_bytes : *piece.offset + piece.layout.reach();
  const std::size_t results = batch.results + (plan.conversion ? 1 : 0) + blocks_in(piece);
  if (!batch.pieces.empty() &&
      (batch.pieces.front().plan->storage != plan.storage || plan.is_decoded() ||
       stored_bytes > size_for(plan).bytes ||
       std::max<std::uint64_t>(buffer_bytes, stored_bytes + page_size()) + 8 * (results + 1) >
           limits_.capacity))
    return false;
  batch.pieces.push_back(piece);
  batch.stored_bytes = stored_bytes;
  batch.buffer_bytes = buffer_bytes;
  batch.results = results;
  batch.converts |= plan.conversion.has_value();
  return true;
}

std::optional<Batch> Batcher::next() {
  Batch batch;
  const std::lock_guard lock(mutex_);
  while (!plans_.empty()) {
    BoxPlan& plan = *plans_.front();
    if (!tiling_) {
      StridedLayout order = plan.memory.layout;
      order.element_bytes = plan.element_bytes();
      tiling_.emplace(plan.wanted, order, size_for(plan), plan.grain(), plan.extents);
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
  return batch.pieces.empty() ? std::nullopt : std::optional(std::move(batch));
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
