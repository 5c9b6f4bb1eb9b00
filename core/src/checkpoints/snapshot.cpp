#include "checkpoints/snapshot.hpp"

#include "arrays/tiling.hpp"
#include "base/fail.hpp"
#include "base/workers.hpp"
#include "execute/packed_copies.hpp"
#include "formats/formats.hpp"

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

/// Returns the offset of so many further bytes.
std::size_t reserve(SnapshotBlock& block, std::size_t size) {
  // A large array starts at a page, as it does in the file, so that a drive can take it from here.
  const std::size_t offset = round_up(block.used, size >= 64 * kib ? page_size() : 256);
  block.used = round_up(offset + size, sizeof(std::uint64_t));
  return offset;
}

}  // namespace

SnapshotBlock& SnapshotMemory::block_for(const StridedMemory& view) {
  const SnapshotBlock empty(options_, view);
  const auto found = std::ranges::find_if(
      blocks_, [&](const SnapshotBlock& one) { return one.has_kind_of(empty); });
  return found != blocks_.end() ? *found : blocks_.emplace_back(empty);
}

std::vector<StridedMemory> SnapshotMemory::make_room(std::span<const PlacedView> views,
                                                     std::size_t spare_bytes) {
  for (SnapshotBlock& block : blocks_) block.used = 0;
  for (const PlacedView& view : views)
    (void)reserve(block_for(view.memory), layout_of_copy(options_.snapshot, view.memory).reach());
  for (SnapshotBlock& block : blocks_) {
    const std::size_t needed = std::exchange(block.used, 0) + spare_bytes;
    if (needed > block.memory.size()) block.allocate(needed);
  }
  std::vector<StridedMemory> copies;
  for (const PlacedView& view : views) {
    SnapshotBlock& block = block_for(view.memory);
    const StridedLayout layout = layout_of_copy(options_.snapshot, view.memory);
    copies.push_back({static_cast<std::byte*>(block.memory.data()) + reserve(block, layout.reach()),
                      layout, block.space, block.device});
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
    if (goes_in_stream && options_.snapshot == Snapshot::pinned)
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
    const SnapshotBlock& block = block_for(wanted.front().view);
    auto* results = static_cast<std::uint64_t*>(block.memory.data()) + block.used / sizeof blocks;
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
