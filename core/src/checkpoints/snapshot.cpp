#include "checkpoints/snapshot.hpp"

#include <sluice/buffer.hpp>

#include "arrays/tiling.hpp"
#include "base/container.hpp"
#include "base/fail.hpp"
#include "base/workers.hpp"
#include "execute/packed_copies.hpp"
#include "formats/formats.hpp"
#include "memory/pages.hpp"

namespace sluice::detail {
namespace {

/// Within a GPU, a copy that leaves gaps out takes twice as long as one that takes them along.
bool keeps_gaps(Snapshot place, const StridedMemory& view) {
  const std::uint64_t bytes = view.layout.bytes();
  return place == Snapshot::device && !is_host_memory(view.space) &&
         view.layout.reach() <= bytes + bytes / 8;
}

StridedLayout layout_of_copy(Snapshot place, const StridedMemory& view) {
  return keeps_gaps(place, view) ? view.layout : packed_like(view.layout);
}

void copy_by_cpu(const StridedMemory& copy, const StridedMemory& view) {
  const Tiling tiling({{}, view.layout.extents}, view.layout, {mib, mib});
  Pieces tiles(tiling.count(), 1);
  for_each_piece(tiles, {default_threads(any_node), any_node, view.layout.bytes()},
                 [&](Extent number) {
                   const StridedMemory to = copy.part(tiling.tile(number.offset));
                   const StridedMemory from = view.part(tiling.tile(number.offset));
                   run_on_host({Direction::write, {{to.data, to.layout, from.data, from.layout}}});
                 });
}

/// Its device is current.
void copy_in(StreamHandle stream, const StridedMemory& copy, const StridedMemory& view) {
  if (copy.layout.strides == view.layout.strides)
    return view.device.runtime->copy(copy.data, view.data, view.layout.reach(), stream);
  copy_strided(Direction::write, view, copy.data, stream);
}

void copy_and_finish(const StridedMemory& copy, const StridedMemory& view) {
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
    for_each_piece(parts, {default_threads(node), node, size},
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

std::size_t SnapshotMemory::Store::reserve(std::size_t size) {
  // A large array starts at a page, as it does in the file, so that a drive can take it from here.
  const std::size_t offset = round_up(used, size >= 64 * kib ? page_size() : 256);
  used = round_up(offset + size, sizeof(std::uint64_t));
  return offset;
}

SnapshotMemory::Store& SnapshotMemory::store_for(const StridedMemory& view) {
  // A vendor's library serves only memory of its own runtime.
  const bool is_pageable =
      is_vendors(path_) ? view.space == Space::host : is_host_memory(view.space);
  const bool is_on_device = place_ == Snapshot::device && !is_host_memory(view.space);
  const Space space = is_pageable
                          ? Space::host
                          : space_with(backend_of(view.space),
                                       is_on_device ? MemoryKind::device : MemoryKind::pinned);
  const Device device = is_pageable ? Device::current(Backend::host) : view.device;
  const auto found = std::ranges::find_if(
      stores_, [&](const Store& one) { return one.space == space && one.device == device; });
  return found != stores_.end() ? *found : stores_.emplace_back(Store{space, device});
}

std::vector<StridedMemory> SnapshotMemory::make_room(std::span<const PlacedView> views,
                                                     std::size_t spare_bytes) {
  for (Store& store : stores_) store.used = 0;
  for (const PlacedView& view : views)
    (void)store_for(view.memory).reserve(layout_of_copy(place_, view.memory).reach());
  for (Store& store : stores_) {
    const std::size_t needed = std::exchange(store.used, 0) + spare_bytes;
    try {
      if (needed > store.memory.size()) store.allocate(needed);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::out_of_memory) throw;
      fail(error.kind(), "{}; Snapshot::none saves without a copy", error.what());
    }
  }
  std::vector<StridedMemory> copies;
  for (const PlacedView& view : views) {
    Store& store = store_for(view.memory);
    const StridedLayout layout = layout_of_copy(place_, view.memory);
    copies.push_back({static_cast<std::byte*>(store.memory.data()) + store.reserve(layout.reach()),
                      layout, store.space, store.device});
  }
  return copies;
}

SnapshotMemory::Copies SnapshotMemory::take(Stream stream, std::span<const PlannedArray> arrays,
                                            std::span<PlacedView> views) {
  const Device device = Device::of(stream);
  std::vector<std::size_t> in_stream;
  std::vector<std::size_t> others;
  std::uint64_t blocks = 0;
  for (std::size_t index = 0; index < views.size(); ++index) {
    const StridedMemory& view = views[index].memory;
    if (view.layout.bytes() == 0) continue;
    const bool goes_in_stream = !is_host_memory(view.space) && view.device == device &&
                                !lacks_concurrent_access(view.space, device);
    (goes_in_stream ? in_stream : others).push_back(index);
    if (goes_in_stream && place_ == Snapshot::pinned)
      blocks += Blocks(view.layout.extents, view.layout.element_bytes, hdf5_block_bytes).count();
  }
  std::vector<StridedMemory> copies = make_room(views, blocks * sizeof(std::uint64_t));
  // These first, so that the caller does not wait for the stream's copies too.
  if (!others.empty()) wait_for(stream);
  for (const std::size_t index : others) copy_and_finish(copies[index], views[index].memory);
  const DeviceScope scope(device);
  require_running(device, stream.handle);
  Copies made{nullptr, std::vector<std::optional<std::size_t>>(views.size())};
  if (blocks > 0) {
    std::vector<EncodedArrays::Array> wanted;
    wanted.reserve(in_stream.size());
    for (const std::size_t index : in_stream)
      wanted.push_back({{"", arrays[index].type}, views[index].memory, copies[index].data});
    const Store& store = store_for(wanted.front().view);
    auto* results = static_cast<std::uint64_t*>(store.memory.data()) + store.used / sizeof blocks;
    made.encoded =
        EncodedArrays::enqueue(stream.handle, std::move(wanted), hdf5_block_bytes, results);
  }
  for (std::size_t number = 0; number < in_stream.size(); ++number) {
    StridedMemory& copy = copies[in_stream[number]];
    if (made.encoded) {
      made.numbers[in_stream[number]] = number;
      copy.layout = row_major_layout(copy.layout.extents, copy.layout.element_bytes);
    } else {
      copy_in(stream.handle, copy, views[in_stream[number]].memory);
    }
  }
  for (std::size_t index = 0; index < views.size(); ++index) views[index].memory = copies[index];
  return made;
}

}  // namespace sluice::detail
