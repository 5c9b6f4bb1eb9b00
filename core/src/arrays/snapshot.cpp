#include "arrays/snapshot.hpp"

#include <sluice/buffer.hpp>

#include "arrays/tiling.hpp"
#include "base/container.hpp"
#include "base/fail.hpp"
#include "base/workers.hpp"
#include "execute/packed_copies.hpp"
#include "memory/copy_stream.hpp"
#include "memory/pages.hpp"

namespace sluice::detail {
namespace {

constexpr std::size_t copy_alignment = 256;

/// From the first value to the end of the last.
std::size_t reach_of(const ArrayMemory& view) {
  return Box(*view.span_of(view.cells).shape).reach();
}

/// Within a GPU, a copy that leaves gaps out takes twice as long as one that takes them along.
bool keeps_gaps(Snapshot place, const ArrayMemory& view) {
  return place == Snapshot::device && !is_host_memory(view.space) && view.bytes() > 0 &&
         reach_of(view) <= view.bytes() + view.bytes() / 8;
}

std::size_t room_for(Snapshot place, const ArrayMemory& view) {
  return round_up(keeps_gaps(place, view) ? reach_of(view) : view.bytes(), copy_alignment);
}

void copy_by_cpu(const ArrayMemory& copy, const ArrayMemory& view) {
  const Tiling tiling(view.cells, view.values, {mib, mib});
  Pieces tiles(tiling.count(), 1);
  for_each_piece(tiles, {default_lanes(any_node), any_node, view.bytes()}, [&](Extent number) {
    copy_cells(copy.values, view.values, tiling.tile(number.offset));
  });
}

/// Its device is current.
void copy_in(StreamHandle stream, const ArrayMemory& copy, const ArrayMemory& view) {
  if (copy.values.pitches == view.values.pitches)
    return view.device.runtime->copy(copy.values.origin, view.values.origin, reach_of(view),
                                     stream);
  const CellSegments segments(view, view.cells);
  PackedCopies(view.device)
      .copy(Direction::write, segments.get(), segments.get().whole(), copy.values.origin, stream);
}

void copy_and_finish(const ArrayMemory& copy, const ArrayMemory& view) {
  if (is_host_memory(view.space)) return copy_by_cpu(copy, view);
  wait_unless_concurrent(view.space, view.device);
  const DeviceScope scope(view.device);
  CopyStream stream(view.device);
  copy_in(stream.enqueueing(), copy, view);
  stream.finish();
}

/// The runtime's own allocation zeroes small pages on one thread, which takes several times as
/// long.
struct PinnedPages {
  PinnedPages(Device device, std::size_t size)
      : pages(touched(size, device.numa_node())),
        pinning(device, pages.data(), size, Access::read_write) {}

  static Pages touched(std::size_t size, int node) {
    Pages fresh = Pages::anonymous(size, node);
    fresh.keep_from_children();
    Pieces parts(size, 4 * huge_page_size);
    for_each_piece(parts, {default_lanes(node), node, size},
                   [&](Extent part) { fresh.touch(part); });
    return fresh;
  }

  Pages pages;
  Pinning pinning;
};

}  // namespace

void SnapshotMemory::Store::allocate(std::size_t size) {
  const DeviceScope scope(device);
  memory = {nullptr, 0, space};
  owner.reset();
  if (is_host_memory(space)) require_room_in_container(size, "a snapshot");
  if (kind_of(space) == MemoryKind::pinned) {
    const auto pinned = make_for_this_process<PinnedPages>(device, size);
    memory = {pinned->pages.data(), size, space};
    owner = pinned;
  } else {
    const auto buffer = std::make_shared<Buffer>(space, size);
    memory = buffer->span(0, size);
    owner = buffer;
  }
}

SnapshotMemory::Store& SnapshotMemory::store_for(const ArrayMemory& view) {
  const Device device = copier_for(view.space, view.device);
  const auto found = std::ranges::find(stores_, device, &Store::device);
  if (found != stores_.end()) return *found;
  const MemoryKind kind = place_ == Snapshot::device ? MemoryKind::device : MemoryKind::pinned;
  return stores_.emplace_back(Store{
      is_host_memory(view.space) ? Space::host : space_with(backend_of(view.space), kind), device});
}

std::vector<ArrayMemory> SnapshotMemory::make_room(std::span<const ArrayMemory> views) {
  for (Store& store : stores_) store.used = 0;
  for (const ArrayMemory& view : views) store_for(view).used += room_for(place_, view);
  for (Store& store : stores_) {
    const std::size_t needed = std::exchange(store.used, 0);
    try {
      if (needed > store.memory.size()) store.allocate(needed);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::out_of_memory) throw;
      fail(error.kind(), "{}; Snapshot::none saves without a copy", error.what());
    }
  }
  std::vector<ArrayMemory> copies(views.begin(), views.end());
  for (ArrayMemory& copy : copies) {
    Store& store = store_for(copy);
    std::byte* place = static_cast<std::byte*>(store.memory.data()) + store.used;
    store.used += room_for(place_, copy);
    if (!keeps_gaps(place_, copy)) copy.values = copy.values.packed_at(place, copy.cells);
    copy.values.origin = place;
    copy.space = store.space;
    copy.device = store.device;
  }
  return copies;
}

std::vector<ArrayMemory> SnapshotMemory::take(Stream stream, std::span<const ArrayMemory> views) {
  std::vector<ArrayMemory> copies = make_room(views);
  const Device device = Device::of(stream);
  const auto goes_in_stream = [&](const ArrayMemory& view) {
    return !is_host_memory(view.space) && view.device == device &&
           !lacks_concurrent_access(view.space, device);
  };
  // These first, so that the caller does not wait for the others too.
  for (std::size_t index = 0; index < views.size(); ++index) {
    if (views[index].bytes() == 0 || goes_in_stream(views[index])) continue;
    wait_for(stream);
    copy_and_finish(copies[index], views[index]);
  }
  const DeviceScope scope(device);
  require_running(device, stream.handle);
  for (std::size_t index = 0; index < views.size(); ++index) {
    if (views[index].bytes() > 0 && goes_in_stream(views[index]))
      copy_in(stream.handle, copies[index], views[index]);
  }
  return copies;
}

}  // namespace sluice::detail
