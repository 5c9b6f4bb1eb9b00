#include "arrays/tile_copier.hpp"

#include <sluice/resources.hpp>

#include "arrays/tiling.hpp"
#include "plan/thresholds.hpp"

namespace sluice::detail {
namespace {

/// A slot of this size can be had under any pinned limit.
constexpr Tiling::Size slot_size{min_pinned_limit, thresholds::tile_row_for_device};

template <class Visit>
void for_each_slotful(const ArrayMemory& memory, const Cells& cells, const Visit& visit) {
  const Tiling parts(cells, memory.values, slot_size);
  for (std::uint64_t number = 0; number < parts.count(); ++number) visit(parts.tile(number));
}

}  // namespace

TileCopier::Passing::Passing(const ArrayMemory& memory, const Cells& cells)
    : segments(memory, cells),
      user(memory.device, segments.get(),
           {segments.get().whole(), segments.get().size, page_size(), segments.get().size,
            RingMemory::Pace::quick, false, nullptr}) {}

std::byte* TileCopier::buffer(std::size_t bytes) {
  if (!buffer_ || bytes > buffer_->size()) {
    buffer_.reset();
    buffer_.emplace(Pages::anonymous(bytes >= mib ? round_up(bytes, huge_page_size) : bytes));
  }
  return buffer_->data();
}

void TileCopier::put(const ArrayMemory& to, const Strided& from, const Cells& cells) {
  if (is_host_memory(to.space)) return copy_cells(to.values, from, cells);
  for_each_slotful(to, cells, [&](const Cells& part) {
    deliver(to, part,
            [&](std::byte* slot) { copy_cells(to.values.packed_at(slot, part), from, part); });
  });
}

void TileCopier::get(const Strided& to, const ArrayMemory& from, const Cells& cells) {
  if (is_host_memory(from.space)) return copy_cells(to, from.values, cells);
  const DeviceScope scope(from.device);
  for_each_slotful(from, cells, [&](const Cells& part) {
    Passing passing(from, part);
    const RingUser::Slot slot = passing.user.take().value();
    CopyStream stream(from.device);
    PackedCopies(from.device)
        .copy(Direction::write, passing.segments.get(), slot.part, slot.memory,
              stream.enqueueing());
    stream.finish();
    copy_cells(to, from.values.packed_at(slot.memory, part), part);
  });
}

bool TileCopier::takes_rows(const ArrayMemory& to, const Cells& cells) {
  if (!to.values.is_in_row_order(cells.extents)) return false;
  return is_host_memory(to.space) ? CellSegments(to, cells).get().places.is_one()
                                  : cells.count() * to.values.cell_bytes <= slot_size.bytes;
}

void TileCopier::put_rows(const ArrayMemory& to, const Cells& cells,
                          const std::function<void(std::byte*)>& fill) {
  is_host_memory(to.space) ? fill(to.values.at(cells.start)) : deliver(to, cells, fill);
}

void TileCopier::deliver(const ArrayMemory& to, const Cells& cells,
                         const std::function<void(std::byte*)>& fill) {
  constexpr std::size_t most_under_way = 64;
  while (bytes_under_way_ >= thresholds::tiles_in_flight_for_lane ||
         under_way_.size() == most_under_way)
    await_oldest();
  Passing& passing = under_way_.emplace_back(to, cells);
  bytes_under_way_ += passing.segments.get().size;
  RingUser::Slot slot = passing.user.take().value();
  fill(slot.memory);
  std::move(slot).deliver();
}

void TileCopier::await_oldest() {
  Passing& oldest = under_way_.front();
  if (const auto& failure = oldest.user.wait_until_landed()) throw own_copy_of(*failure);
  bytes_under_way_ -= oldest.segments.get().size;
  under_way_.pop_front();
}

void TileCopier::finish() {
  while (!under_way_.empty()) await_oldest();
}

}  // namespace sluice::detail
