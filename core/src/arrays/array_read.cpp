#include "arrays/array_read.hpp"

#include "arrays/fit.hpp"
#include "plan/thresholds.hpp"

namespace sluice::detail {
namespace {

void swap_byte_order(std::byte* values, std::size_t bytes, ValueType type) {
  const TypeFacts& facts = facts_of(type);
  const std::size_t width = facts.cell_bytes / (facts.is_complex() ? 2 : 1);
  for (std::byte* value = values; value < values + bytes; value += width)
    std::reverse(value, value + width);
}

/// The array's own index of a cell, for a message.
std::string place_text(const TiledBox& box, const ArrayDescription& array, Index index) {
  for (unsigned axis = 0; axis < max_rank; ++axis) index[axis] += box.stored.cells.start[axis];
  index.back() *= facts_of(array.type).values_in_cell();
  return shape_text(std::span(index).last(array.shape.size()));
}

/// Whether the View's bytes are simply the stored ones. A model has thousands of such arrays, and
/// working out tiles would take longer than their bytes do.
bool lies_as_stored(const TypedSpan& view, const StoredArray& source) {
  const ArrayDescription& array = *source.description();
  if (source.start() || source.is_checksummed() || array.boxes.size() != 1 || array.is_big_endian ||
      array.is_by_columns || view.type != array.type || view.shape.rank != array.shape.size() ||
      view.shape.value_size != array.cell_bytes() || facts_of(array.type).values_in_cell() != 1)
    return false;
  std::uint64_t count = 1;
  for (unsigned axis = view.shape.rank; axis-- > 0; count *= array.shape[axis]) {
    if (view.shape.extents[axis] != array.shape[axis] || view.shape.strides[axis] != count)
      return false;
  }
  return count > 0 && view.values.size() == count * array.cell_bytes();
}

}  // namespace

ArrayRead::ArrayRead(std::span<const ArrayPart> parts, const Options& options) : options_(options) {
  require_valid(options);
  for (const ArrayPart& part : parts) add(part);
  const TraceLabel label(parts.size() == 1 ? if_tracing(parts[0].source.name()) : "");
  join_segments();
  if (node_ == any_node && !plain_.empty()) node_ = plain_.front()->node();
}

void ArrayRead::add(const ArrayPart& part) {
  const auto& [view, source] = part;
  const ArrayDescription& array = *source.description();
  array.require_readable();
  if (lies_as_stored(view, source)) {
    bytes_ += view.values.size();
    return add_plain(*array.file, {view.values}, array.boxes.front().offset);
  }
  const ArrayMemory memory(view, start_in(array, array.title(), view, source.start()));
  if (memory.bytes() == 0) return;
  bytes_ += memory.bytes();
  if (!is_host_memory(memory.space)) node_ = memory.device.numa_node();
  files_.try_emplace(array.file.get());
  const TraceLabel label(if_tracing(array.name));
  if (array.decoder) {
    require_path_for_tiles(options_, array.title());
    decoded_.boxes.emplace_back(StoredBox{array.cells()}, false, memory,
                                Tiling::Size{thresholds::decoded_tile, thresholds::tile_row},
                                array.decoder->chunk);
    decoded_.sources.push_back({&array});
  }
  const bool is_checked = source.is_checksummed();
  for (StoredBox box : array.boxes) {
    if (!is_checked) box.checksums.reset();
    if (memory.cells.within(box.cells).count() > 0) add_box(array, box, memory);
  }
}

void ArrayRead::add_box(const ArrayDescription& array, const StoredBox& box,
                        const ArrayMemory& memory) {
  const ArrayMemory seen = memory.seen_from({}, array.is_by_columns);
  const bool is_in_order = seen.values.is_in_row_order(seen.cells.extents);
  const std::size_t usual = is_in_order ? thresholds::read_tile : thresholds::turned_tile;
  TiledBox tiled(
      box, array.is_by_columns, memory,
      {options_.piece != 0 ? options_.piece : usual,
       is_host_memory(memory.space) ? thresholds::tile_row : thresholds::tile_row_for_device});
  const Cells& wanted = tiled.wanted;
  if (is_in_order && !box.checksums && !array.is_big_endian &&
      wanted.run_in(tiled.extents) == wanted.extents)
    return add_plain(*array.file, tiled.memory.span_of(wanted), tiled.offset_of(wanted.start));
  require_path_for_tiles(options_, array.title());
  stored_.boxes.push_back(tiled);
  stored_.sources.push_back({&array});
}

void ArrayRead::add_plain(const OpenFile& file, const ShapedSpan& memory, std::uint64_t offset) {
  const ConstSpan values = memory.values;
  if (!memory.shape || !Box(*memory.shape).has_gaps())
    return files_[&file].push_back({{writable(values), values.size(), values.space()}, offset});
  plain_.push_back(std::make_unique<Operation>(Direction::read, memory, *file.storage().state(),
                                               offset, options_));
}

void ArrayRead::join_segments() {
  for (auto& [file, kept] : files_) {
    const std::vector<Segment> segments = std::move(kept);
    StorageState& storage = *file->storage().state();
    if (segments.size() == 1) {
      plain_.push_back(std::make_unique<Operation>(Direction::read, ShapedSpan{segments[0].memory},
                                                   storage, segments[0].offset, options_));
    } else if (!segments.empty()) {
      plain_.push_back(std::make_unique<Operation>(
          Direction::read, SegmentList::of(Direction::read, std::span(segments)), storage,
          options_));
    }
  }
}

std::unique_ptr<Operation> ArrayRead::take_plain_transfer() {
  if (plain_.size() != 1 || plain_.front()->has_lists() || !stored_.boxes.empty() ||
      needs_decoder())
    return nullptr;
  require_current();
  return std::move(std::exchange(plain_, {}).front());
}

void ArrayRead::require_current() const {
  for (const auto& entry : files_) entry.first->require_current();
}

void ArrayRead::require_unchanged() const {
  for (const auto& entry : files_) entry.first->require_unchanged();
}

Receipt ArrayRead::start(const std::atomic<bool>* is_cancelled) {
  const PartsOfCall parts = trace_as_parts();
  require_current();
  Receipt receipt;
  try {
    receipt += read_tiled(stored_, options_.threads != 0 ? options_.threads : default_lanes(node_),
                          is_cancelled);
    receipt += read_tiled(decoded_, 1, is_cancelled);
    // The copies of the last are left under way, so that the next request keeps the link busy.
    for (const auto& transfer : plain_)
      receipt +=
          transfer == plain_.back() ? transfer->start(is_cancelled) : transfer->run(is_cancelled);
  } catch (const Error&) {
    // That would be the true cause.
    require_unchanged();
    throw;
  }
  require_unchanged();
  return receipt;
}

void ArrayRead::settle() {
  if (!plain_.empty()) plain_.back()->settle();
}

void ArrayRead::fetch_checksums(Tiled& tiled) {
  struct Wanted {
    const OpenFile* file;
    Extent range;
    const ChecksumTable* table;
    Source* source;
  };
  std::vector<Wanted> all;
  for (std::size_t index = 0; index < tiled.boxes.size(); ++index) {
    const TiledBox& box = tiled.boxes[index];
    if (!box.blocks) continue;
    Source& source = tiled.sources[index];
    Index last{};
    for (unsigned axis = 0; axis < max_rank; ++axis) last[axis] = box.wanted.end(axis) - 1;
    source.first_block = box.blocks->number_at(box.wanted.start);
    const ChecksumTable& table = *box.stored.checksums;
    const Extent numbers{source.first_block, box.blocks->number_at(last) + 1 - source.first_block};
    all.push_back({source.array->file.get(), table.range_of(numbers), &table, &source});
  }
  std::ranges::sort(all, {},
                    [](const Wanted& one) { return std::pair(one.file, one.range.offset); });
  // Tables that follow each other are one read.
  for (auto next = all.begin(); next != all.end();) {
    const auto gap =
        std::adjacent_find(next, all.end(), [](const Wanted& one, const Wanted& other) {
          return one.file != other.file || one.range.end() != other.range.offset;
        });
    const auto end = gap == all.end() ? gap : gap + 1;
    const std::uint64_t start = next->range.offset;
    const std::string stored = next->file->read({start, end[-1].range.end() - start}, "a checksum");
    for (; next != end; ++next) {
      next->source->checksums = next->table->decode(
          std::string_view(stored).substr(next->range.offset - start, next->range.size));
    }
  }
}

Receipt ArrayRead::read_tiled(Tiled& tiled, unsigned lanes,
                              const std::atomic<bool>* is_cancelled) const {
  if (tiled.boxes.empty()) return {};
  fetch_checksums(tiled);
  return move_tiles(tiled.boxes, {lanes, node_, bytes_}, is_cancelled,
                    [&](std::size_t index, const Cells& tile, TileCopier& copier) {
                      return read_tile(tiled.boxes[index], tiled.sources[index], tile, copier);
                    });
}

Receipt ArrayRead::read_tile(const TiledBox& box, const Source& source, const Cells& tile,
                             TileCopier& copier) const {
  const ArrayDescription& array = *source.array;
  const std::size_t bytes = tile.count() * box.cell_bytes();
  const Cells wanted = tile.within(box.wanted);
  const bool is_in_place = wanted == tile && TileCopier::takes_rows(box.memory, tile) &&
                           !(is_host_memory(box.memory.space) && options_.path == Path::staged);
  Receipt receipt;
  const auto fill = [&](std::byte* packed) {
    receipt = fetch(box, array, tile, packed,
                    is_in_place && is_host_memory(box.memory.space) ? Purpose::ordinary
                                                                    : Purpose::through_buffer);
    if (array.is_big_endian) swap_byte_order(packed, bytes, array.type);
    if (!box.blocks) return;
    box.for_each_checksum(
        tile, Strided::row_major_at(packed, tile, box.cell_bytes()),
        [&](const Index& start, std::uint64_t number, std::uint64_t sum) {
          if (sum == source.checksums.at(number - source.first_block)) return;
          fail(
              ErrorKind::wrong_bytes,
              "{} is damaged: the block of values from the index {} on does not match its checksum",
              array.title(), place_text(box, array, start));
        });
  };
  if (is_in_place) {
    copier.put_rows(box.memory, tile, fill);
  } else {
    std::byte* buffer = copier.buffer(bytes);
    fill(buffer);
    copier.put(box.memory, Strided::row_major_at(buffer, tile, box.cell_bytes()), wanted);
  }
  return receipt;
}

Receipt ArrayRead::fetch(const TiledBox& box, const ArrayDescription& array, const Cells& tile,
                         std::byte* packed, Purpose purpose) const {
  const std::size_t bytes = tile.count() * box.cell_bytes();
  if (array.decoder) {
    array.decoder->read(tile, packed);
    return receipt_for(Route::decoded, bytes);
  }
  const TraceLabel label(if_tracing(array.name));
  const Index run = tile.run_in(box.extents);
  const std::size_t run_bytes = product(run) * box.cell_bytes();
  std::vector<std::uint64_t> offsets;
  tile.for_each(run, [&](const Index& start) { offsets.push_back(box.offset_of(start)); });
  Segments segments = Segments::one(packed, {offsets.front(), bytes});
  if (offsets.size() > 1)
    segments.ranges = {
        {offsets.front(), offsets.back() + run_bytes - offsets.front()}, offsets, run_bytes};
  return move_on_lane(*array.file->storage().state(), Direction::read, segments,
                      options_.page_cache, purpose, bytes_);
}

}  // namespace sluice::detail
