#include "writers/snapshot.hpp"

#include "arrays/tiling.hpp"
#include "base/fail.hpp"
#include "base/workers.hpp"
#include "execute/packed_copies.hpp"
#include "formats/formats.hpp"

namespace sluice::detail {
namespace {

/// Whether the copy includes the View's gaps. Within a GPU, a copy that packs takes twice as long
/// as one that includes the gaps.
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

/// Enqueues the copy. The View's device must be current.
void copy_in(StreamHandle stream, const StridedMemory& copy, const StridedMemory& view) {
  if (copy.layout.strides == view.layout.strides)
    return view.device.runtime->copy(copy.data, view.data, view.layout.reach(), stream);
  copy_strided(Direction::write, view, copy.data, stream);
}

/// Reserves `size` bytes in the block, and returns their offset.
std::size_t reserve(SnapshotBlock& block, std::size_t size) {
  // A large array starts on a page boundary, as in the file, so that `O_DIRECT` can write it from
  // here.
  const std::size_t offset = round_up(block.used, size >= 64 * kib ? page_size() : 256);
  block.used = round_up(offset + size, sizeof(std::uint64_t));
  return offset;
}

/// The size of a box's copy in either the View's type or the stored type, whichever is larger.
std::size_t bytes_of_copy(Snapshot place, const LocalBox& box) {
  return std::max(layout_of_copy(place, box.view.memory).reach(), box.stored.size);
}

}  // namespace

void copy_and_finish(const StridedMemory& copy, const StridedMemory& view) {
  if (is_host_memory(view.space)) return copy_by_cpu(copy, view);
  wait_unless_concurrent(view.space, view.device);
  const DeviceScope scope(view.device);
  CopyStream stream(view.device);
  copy_in(stream.enqueueing(), copy, view);
  stream.finish();
}

SnapshotBlock& SnapshotMemory::block_for(const StridedMemory& view) {
  const SnapshotBlock empty(options_, view);
  const auto found = std::ranges::find_if(
      blocks_, [&](const SnapshotBlock& one) { return one.has_kind_of(empty); });
  return found != blocks_.end() ? *found : blocks_.emplace_back(empty);
}

std::vector<StridedMemory> SnapshotMemory::allocate_copies(std::span<LocalBox* const> boxes,
                                                           std::size_t spare_bytes) {
  for (SnapshotBlock& block : blocks_) block.used = 0;
  for (const LocalBox* box : boxes)
    (void)reserve(block_for(box->view.memory), bytes_of_copy(options_.snapshot, *box));
  for (SnapshotBlock& block : blocks_) {
    const std::size_t needed = std::exchange(block.used, 0) + spare_bytes;
    // A block that has grown once, as with particles or mesh blocks, is likely to grow again, so
    // add headroom.
    if (needed > block.memory.size())
      block.allocate(needed + (block.memory.size() > 0 ? needed / 8 : 0));
  }
  std::vector<StridedMemory> copies;
  copies.reserve(boxes.size());
  for (const LocalBox* box : boxes) {
    SnapshotBlock& block = block_for(box->view.memory);
    const std::size_t offset = reserve(block, bytes_of_copy(options_.snapshot, *box));
    copies.push_back({static_cast<std::byte*>(block.memory.data()) + offset,
                      layout_of_copy(options_.snapshot, box->view.memory), block.space,
                      block.device});
  }
  return copies;
}

std::unique_ptr<EncodedArrays> SnapshotMemory::take(Stream stream, std::span<LocalBox> all) {
  const Device device = Device::of(stream);
  std::vector<LocalBox*> boxes;
  std::vector<std::size_t> in_stream;
  std::vector<std::size_t> others;
  bool follows_stream = false;
  std::uint64_t results = 0;
  for (LocalBox& box : all) {
    if (box.stored.chunk_extents) continue;
    const StridedMemory& view = box.view.memory;
    const bool goes_in_stream = !is_host_memory(view.space) && view.device == device &&
                                !lacks_concurrent_access(view.space, device);
    (goes_in_stream ? in_stream : others).push_back(boxes.size());
    boxes.push_back(&box);
    follows_stream |= !goes_in_stream && !box.array->added->is_constant;
    if (!goes_in_stream || options_.snapshot != Snapshot::pinned) continue;
    // A converted piece has one extra result. Each piece has at least one block, so doubling the
    // block count suffices.
    results +=
        (box.conversion ? 2 : 1) *
        Blocks(view.layout.extents, box.array->spec.element_bytes(), hdf5_block_bytes).count();
  }
  std::vector<StridedMemory> copies = allocate_copies(boxes, results * sizeof results);
  // Do the blocking copies first, so that the caller does not also wait for the copies in the
  // stream.
  if (follows_stream) wait_for(stream);
  for (const std::size_t index : others) copy_and_finish(copies[index], boxes[index]->view.memory);
  const DeviceScope scope(device);
  require_running(device, stream.handle);
  std::unique_ptr<EncodedArrays> encoded;
  if (results > 0) {
    std::vector<EncodedArrays::Array> wanted;
    wanted.reserve(in_stream.size());
    for (const std::size_t index : in_stream) {
      const LocalBox& box = *boxes[index];
      wanted.push_back({box.array->spec, box.view, box.conversion, copies[index].data});
    }
    const SnapshotBlock& block = block_for(wanted.front().view.memory);
    encoded = EncodedArrays::enqueue(
        stream.handle, std::move(wanted), hdf5_block_bytes,
        static_cast<std::uint64_t*>(block.memory.data()) + block.used / sizeof results);
  }
  for (std::size_t number = 0; number < in_stream.size(); ++number) {
    LocalBox& box = *boxes[in_stream[number]];
    StridedMemory& copy = copies[in_stream[number]];
    if (encoded) {
      box.encoded = number;
      copy.layout = row_major_layout(copy.layout.extents, box.array->spec.element_bytes());
    } else {
      copy_in(stream.handle, copy, box.view.memory);
    }
  }
  for (std::size_t index = 0; index < boxes.size(); ++index)
    boxes[index]->view.memory = copies[index];
  return encoded;
}

}  // namespace sluice::detail
