#include "execute/packed_copies.hpp"

#include "codecs/device_stages.hpp"
#include "plan/thresholds.hpp"

namespace sluice::detail {
namespace {

bool has_short_rows(const Places& places) {
  return places.rows != nullptr && places.rows->element_bytes < thresholds::shortest_engine_row;
}

}  // namespace

void PackedCopies::prepare(const Segments& segments, Space space, Device device) {
  if (!is_host_memory(space) && has_short_rows(segments.places) &&
      segments.size >= thresholds::smallest_worth_a_kernel &&
      !lacks_concurrent_access(space, device)) {
    const DeviceScope scope(device);
    (void)DeviceStages::of(device);
  }
}

void PackedCopies::add(Direction direction, const Segments& segments, Extent part,
                       std::byte* packed, StreamHandle stream) {
  if (has_short_rows(segments.places) && add_by_kernel(direction, segments, part, packed, stream))
    return;
  segments.for_each_block(part, [&](std::uint64_t position, const PitchedCopy& block) {
    std::byte* staged = packed + (position - part.offset);
    if (block.bytes() > block.width)
      return device_.runtime->copy_pitched(direction, block, staged, stream);
    deferred_.push_back(direction == Direction::read ? Copy{block.start, staged, block.width}
                                                     : Copy{staged, block.start, block.width});
    if (deferred_.size() == most_deferred) flush(stream);
  });
}

// The kernel accesses the packed buffer in place, over PCIe, so it needs no scratch memory.
bool PackedCopies::add_by_kernel(Direction direction, const Segments& segments, Extent part,
                                 std::byte* packed, StreamHandle stream) {
  Runtime& runtime = *device_.runtime;
  const auto stages = DeviceStages::if_loaded(device_);
  if (!stages) return false;
  const MemoryKind kind = runtime.locate(packed).kind;
  const MemoryKind places = runtime.locate(segments.places.origin).kind;
  if (kind == MemoryKind::pageable || places == MemoryKind::pageable ||
      (places == MemoryKind::managed && !runtime.has_concurrent_managed_access(device_.index)))
    return false;
  if (kind == MemoryKind::pinned) packed = static_cast<std::byte*>(runtime.device_address(packed));
  StageWork work{direction};
  const StridedLayout& rows = *segments.places.rows;
  for (Extent rest = part; rest.size > 0;) {
    const StridedLayout box =
        first_box(rows, {rest.offset, std::min(rest.size, DeviceStages::largest_copy)});
    std::byte* strided = segments.places.origin + offset_of_position(rows, rest.offset);
    std::byte* staged = packed + (rest.offset - part.offset);
    const StridedLayout dense = row_major_layout(box.extents, box.element_bytes);
    work.copies.push_back(direction == Direction::read ? StridedCopy{strided, box, staged, dense}
                                                       : StridedCopy{staged, dense, strided, box});
    rest = rest.after(box.bytes());
  }
  stages->launch(work, stream);
  return true;
}

void PackedCopies::flush(StreamHandle stream) {
  if (!deferred_.empty()) device_.runtime->copy_many(deferred_, stream);
  discard();
}

void copy_strided(Direction direction, const StridedMemory& memory, std::byte* packed,
                  StreamHandle stream) {
  const StridedLayout rows = as_rows(memory.layout);
  const Segments segments{rows.bytes(), {}, Places::in(rows, memory.data)};
  PackedCopies(memory.device).copy(direction, segments, segments.whole(), packed, stream);
}

}  // namespace sluice::detail
