#include "arrays/tiled_box.hpp"

#include <mutex>

#include "execute/checked_move.hpp"
#include "plan/thresholds.hpp"
#include "trace/trace_events.hpp"

namespace sluice::detail {
namespace {

Cells common_cells(const StoredBox& box, bool is_by_columns, const ArrayMemory& view) {
  ArrayMemory common = view;
  common.cells = view.cells.within(box.cells);
  return common.seen_from(box.cells.start, is_by_columns).cells;
}

/// A few bytes more cost less than a system call for each short run.
Index short_rows(const Index& extents, std::size_t cell_bytes) {
  Index grain = Blocks(extents, cell_bytes, thresholds::shortest_run_worth_a_call).extents;
  for (unsigned axis = 0; axis < max_rank; ++axis) {
    if (grain[axis] < extents[axis]) grain[axis] = 1;
  }
  return grain;
}

}  // namespace

TiledBox::TiledBox(const StoredBox& box, bool is_by_columns, const ArrayMemory& view,
                   Tiling::Size size, const std::optional<Index>& chunk)
    : stored(box),
      extents(is_by_columns ? reversed(box.cells.extents) : box.cells.extents),
      memory(view.seen_from(box.cells.start, is_by_columns)),
      wanted(common_cells(box, is_by_columns, view)),
      blocks(box.checksums
                 ? std::optional(Blocks(extents, cell_bytes(), box.checksums->block_bytes))
                 : std::nullopt),
      tiling(wanted, memory.values, size,
             chunk.value_or(blocks ? blocks->extents : short_rows(extents, cell_bytes())),
             extents) {}

void TiledBox::for_each_checksum(
    const Cells& tile, const Strided& values,
    const std::function<void(const Index&, std::uint64_t, std::uint64_t)>& visit) const {
  tile.for_each(blocks->extents, [&](const Index& start) {
    const std::uint64_t number = blocks->number_at(start);
    const std::size_t bytes = Cells{start, blocks->extents}.within(tile).count() * cell_bytes();
    visit(start, number, checksum(values.at(start), bytes, number));
  });
}

void require_path_for_tiles(const Options& options, const std::string& subject) {
  if (options.path == Path::automatic || options.path == Path::staged) return;
  fail(ErrorKind::unavailable,
       "the path {} cannot serve {}, whose values are checked, decoded or reordered on their way; "
       "use auto",
       to_string(options.path), subject);
}

Receipt move_on_lane(StorageState& storage, Direction direction, const Segments& segments,
                     PageCache page_cache, Purpose purpose, std::uint64_t request_bytes) {
  const Options alone{.threads = 1, .page_cache = page_cache};
  Execution execution(storage, {direction, segments, Space::host, alone, purpose, request_bytes},
                      Device::current(Backend::host));
  execution.require_path();
  const auto trace = TracedRequest::submit(storage.volume.name(), execution.transfer);
  if (trace) trace->begin();
  const Receipt receipt = checked_move(execution);
  execution.settle();
  if (trace) {
    trace->add(receipt);
    trace->succeed();
  }
  return receipt;
}

Receipt move_tiles(std::span<const TiledBox> boxes, const Team& team,
                   const std::atomic<bool>* is_cancelled, const TileWork& work) {
  std::vector<std::uint64_t> tiles_up_to{0};
  std::vector<Device> to_keep_idle;
  for (const TiledBox& box : boxes) {
    tiles_up_to.push_back(tiles_up_to.back() + box.tiling.count());
    const ArrayMemory& memory = box.memory;
    if (lacks_concurrent_access(memory.space, memory.device) &&
        std::ranges::count(to_keep_idle, memory.device) == 0)
      to_keep_idle.push_back(memory.device);
  }
  for (const Device device : to_keep_idle) wait_for(device);
  Pieces tiles(tiles_up_to.back(), 1);
  std::mutex mutex;
  Receipt sum;
  const TracedCall* const call = PartsOfCall::current();
  run_lanes(tiles, team, [&](unsigned) {
    const PartsOfCall parts(call);
    TileCopier copier;
    Receipt receipt;
    while (const auto claimed = tiles.claim()) {
      if (is_cancelled != nullptr && *is_cancelled) throw cancellation();
      const auto box = static_cast<std::size_t>(
          std::ranges::upper_bound(tiles_up_to, claimed->offset) - tiles_up_to.begin() - 1);
      receipt += work(box, boxes[box].tiling.tile(claimed->offset - tiles_up_to[box]), copier);
    }
    copier.finish();
    const std::lock_guard lock(mutex);
    sum += receipt;
  });
  for (const Device device : to_keep_idle) wait_for(device);
  return sum;
}

}  // namespace sluice::detail
