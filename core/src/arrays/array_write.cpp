#include "arrays/array_write.hpp"

#include <fcntl.h>

#include "plan/thresholds.hpp"
#include "schedule/operation.hpp"

namespace sluice::detail {
namespace {

/// A tile in the file's order. Each run of a long one lies at the same place in its page as in the
/// file, so that a drive can take it from there.
Strided place_in_buffer(const TiledBox& box, const Cells& tile, TileCopier& copier) {
  const Index run = tile.run_in(box.extents);
  const Index stored_pitches = row_major(box.extents, box.cell_bytes());
  const std::size_t page =
      product(run) * box.cell_bytes() >= thresholds::shortest_run_past_cache ? page_size() : 1;
  Strided values{nullptr, tile.start, {}, box.cell_bytes()};
  std::uint64_t reach = box.cell_bytes();
  for (unsigned axis = max_rank; axis-- > 0;) {
    if (run[axis] < tile.extents[axis]) reach += (stored_pitches[axis] - reach) % page;
    values.pitches[axis] = reach;
    reach *= tile.extents[axis];
  }
  values.origin = copier.buffer(reach + page) + box.offset_of(tile.start) % page;
  return values;
}

/// Pieces that follow each other are one write.
void write_joined(StorageState& storage, const std::map<std::uint64_t, std::string>& pieces) {
  for (auto next = pieces.begin(); next != pieces.end();) {
    const std::uint64_t start = next->first;
    std::string bytes;
    for (; next != pieces.end() && next->first == start + bytes.size(); ++next)
      bytes += next->second;
    Operation(Direction::write, {{bytes.data(), bytes.size(), Space::host}}, storage, start,
              {.page_cache = PageCache::use})
        .run();
  }
}

}  // namespace

NewFile::~NewFile() {
  try {
    if (storage_ && !storage_->state()->writes->is_committed()) storage_->discard();
  } catch (const std::exception&) {
    // Closing it drops the file too.
  }
}

void NewFile::create() {
  if (!storage_) storage_ = storage_of_arrays(name_, Mode::replace, links_);
}

std::filesystem::path NewFile::name() const {
  return storage_ ? storage_->state()->file->replaced_name() : std::filesystem::absolute(name_);
}

Storage NewFile::open(std::uint64_t size) {
  create();
  reserve_room(*storage_, size);
  return *storage_;
}

void reserve_room(const Storage& storage, std::uint64_t size) {
  File& file = *storage.state()->file;
  file.before_write({0, size});
  const auto length = static_cast<off_t>(size);
  int result = 0;
  while ((result = fallocate(file.fd(), 0, 0, length)) != 0 && errno == EINTR) {
  }
  if (result != 0 && (errno != EOPNOTSUPP || ftruncate(file.fd(), length) != 0))
    fail_system(ErrorKind::io, errno, "cannot make room for {} bytes in {}", size, file.name());
}

ArrayWrite::ArrayWrite(std::unique_ptr<Destination> destination, FileFrame frame,
                       const Options& options)
    : destination_(std::move(destination)), frame_(std::move(frame)), options_(options) {}

void ArrayWrite::add(const PlannedArray& array, const StoredBox& box, const ArrayMemory& memory) {
  if (box.cells.count() == 0) return;
  bytes_ += memory.bytes();
  if (memory.space != Space::host) node_ = memory.device.numa_node();
  TiledBox tiled(box, array.is_by_columns, memory,
                 {options_.piece != 0 ? options_.piece : thresholds::written_tile,
                  thresholds::written_tile_row});
  if (!box.checksums && tiled.memory.values.is_in_row_order(tiled.extents)) {
    plain_.push_back({tiled.memory.span_of(tiled.wanted), box.offset, if_tracing(array.name)});
    return;
  }
  require_path_for_tiles(options_, in_quotes(array.name));
  checksums_.emplace_back(tiled.blocks ? tiled.blocks->count() : 0);
  tiled_.push_back(tiled);
  tiled_labels_.push_back(if_tracing(array.name));
}

Receipt ArrayWrite::start(const std::atomic<bool>* is_cancelled) {
  const PartsOfCall parts = trace_as_parts();
  const Storage file = destination_->open(frame_.size);
  StorageState& storage = *file.state();
  Receipt receipt;
  for (const auto& [memory, offset, name] : plain_) {
    const TraceLabel label(name);
    receipt += Operation(Direction::write, memory, storage, offset, options_).run(is_cancelled);
  }
  const unsigned lanes = options_.threads != 0
                             ? options_.threads
                             : std::clamp(default_lanes(node_), thresholds::fewest_writing_lanes,
                                          thresholds::most_writing_lanes);
  receipt += move_tiles(tiled_, {lanes, node_, bytes_}, is_cancelled,
                        [&](std::size_t index, const Cells& tile, TileCopier& copier) {
                          return write_tile(storage, index, tile, copier);
                        });
  for (std::size_t index = 0; index < tiled_.size(); ++index) {
    if (const auto& table = tiled_[index].stored.checksums)
      frame_.metadata[table->offset] = table->encode(checksums_[index]);
  }
  write_joined(storage, frame_.metadata);
  if (is_cancelled != nullptr && *is_cancelled) throw cancellation();
  destination_->publish();
  return receipt;
}

Receipt ArrayWrite::write_tile(StorageState& storage, std::size_t index, const Cells& tile,
                               TileCopier& copier) {
  const TiledBox& box = tiled_[index];
  const TraceLabel label(tiled_labels_[index]);
  const Strided values = place_in_buffer(box, tile, copier);
  copier.get(values, box.memory, tile);
  if (box.blocks) {
    box.for_each_checksum(tile, values, [&](const Index&, std::uint64_t number, std::uint64_t sum) {
      checksums_[index][number] = sum;
    });
  }
  const Index run = tile.run_in(box.extents);
  const std::size_t run_bytes = product(run) * box.cell_bytes();
  Receipt receipt;
  tile.for_each(run, [&](const Index& start) {
    receipt += move_on_lane(storage, Direction::write,
                            Segments::one(values.at(start), {box.offset_of(start), run_bytes}),
                            options_.page_cache, Purpose::through_buffer,
                            run_bytes >= thresholds::shortest_run_past_cache ? bytes_ : 0);
  });
  return receipt;
}

}  // namespace sluice::detail
