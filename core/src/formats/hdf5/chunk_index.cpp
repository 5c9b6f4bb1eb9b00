#include "formats/hdf5/chunk_index.hpp"

#include "formats/hdf5/object_header.hpp"
#include "storage/storage_state.hpp"

namespace sluice::detail::hdf5 {

StoredChunk checked_chunk(const OpenFile& file, const std::string& title, Extent range,
                          std::uint64_t skipped_filters) {
  if (range.size == 0 || range.size > std::numeric_limits<std::uint32_t>::max() ||
      range.size > file.size())
    fail(ErrorKind::wrong_bytes, "{} is damaged: a chunk is empty, or larger than its file", title);
  file.require_inside(range, title);
  return {range.offset, static_cast<std::uint32_t>(range.size),
          static_cast<std::uint32_t>(skipped_filters)};
}

/// Walks a version 1 B-tree, whose keys are the chunks' start indices in row-major order.
class ChunkIndex::BtreeWalk {
 public:
  BtreeWalk(const ChunkIndex& index, ChunkTable& table) : index_(index), table_(table) {
    for (unsigned axis = 0; axis < max_rank; ++axis) last_[axis] = table.numbers.end(axis) - 1;
  }

  void run() {
    for (waiting_.push_back({*index_.offset_, std::nullopt}); !waiting_.empty();) {
      const Node next = waiting_.back();
      waiting_.pop_back();
      visit(next);
    }
  }

 private:
  struct Node {
    std::uint64_t offset;
    /// Unknown for the root.
    std::optional<std::uint64_t> level;
  };
  struct Key {
    std::uint64_t size;
    std::uint64_t skipped_filters;
    /// The chunk's number along each axis.
    Index chunk{};
  };

  [[nodiscard]] Key take_key(FieldReader& fields) const {
    Key key{fields.number(4), fields.number(4)};
    for (std::size_t axis = max_rank - index_.subject_.rank; axis < max_rank; ++axis) {
      const std::uint64_t start = fields.number(8);
      key.chunk[axis] = start / table_.extents[axis];
      index_.require(key.chunk[axis] * table_.extents[axis] == start);
    }
    index_.require(fields.number(8) == 0);
    return key;
  }

  void visit(const Node& node) {
    constexpr std::size_t usual_entries = 64;
    const OpenFile& file = index_.file_;
    const std::size_t head_bytes = 8 + 2 * index_.addressing_.address_bytes;
    const std::size_t entry_bytes =
        16 + 8 * index_.subject_.rank + index_.addressing_.address_bytes;
    std::string bytes = read_within(file, {node.offset, head_bytes + usual_entries * entry_bytes});
    index_.require(bytes.size() >= head_bytes && bytes.starts_with("TREE\x01"));
    FieldReader head(std::string_view(bytes).substr(5));
    const std::uint64_t level = head.number(1);
    const std::uint64_t count = head.number(2);
    const std::uint64_t size = head_bytes + count * entry_bytes;
    // Limit the bytes read, since a node with several parents could make the walk endless.
    index_.require(level == node.level.value_or(level) && (bytes_read_ += size) <= file.size());
    if (size > bytes.size()) bytes = file.read({node.offset, size}, index_.subject_.title);

    FieldReader entries(std::string_view(bytes).substr(head_bytes));
    std::optional<Index> previous;
    // A child holds the chunks from its key on, up to the next key.
    std::optional<std::uint64_t> candidate;
    for (std::uint64_t entry = 0; entry < count; ++entry) {
      const Key key = take_key(entries);
      const auto child = index_.take_address(entries);
      index_.require(child && previous < key.chunk);
      previous = key.chunk;
      if (level == 0) {
        note(key, *child);
        continue;
      }
      if (candidate && key.chunk > table_.numbers.start) descend(*candidate, level - 1);
      candidate = key.chunk <= last_ ? child : std::nullopt;
    }
    if (candidate) descend(*candidate, level - 1);
  }

  void descend(std::uint64_t offset, std::uint64_t level) {
    waiting_.push_back({offset, level});
    // Start readahead, since the nodes are scattered over the file and each would wait for the
    // drive.
    if (waiting_.size() > 1) index_.file_.storage().state()->file->read_ahead({offset, 4 * kib});
  }

  void note(const Key& key, std::uint64_t offset) {
    if (!IndexBox{key.chunk}.intersects(table_.numbers)) return;
    StoredChunk& chunk = table_.all[table_.place_of(key.chunk)];
    index_.require(!chunk.is_written());
    chunk =
        checked_chunk(index_.file_, index_.subject_.title, {offset, key.size}, key.skipped_filters);
  }

  const ChunkIndex& index_;
  ChunkTable& table_;
  Index last_{};
  std::vector<Node> waiting_;
  std::uint64_t bytes_read_ = 0;
};

ChunkIndex::ChunkIndex(const OpenFile& file, const Addressing& addressing, std::uint64_t header,
                       Subject subject)
    : file_(file), addressing_(addressing), subject_(std::move(subject)) {
  constexpr unsigned has_filtered_size = 0x02;
  const std::string message = ObjectHeader(file, addressing, header).layout;
  FieldReader fields(message);
  const std::uint64_t version = fields.number(1);
  fields.take(1);
  if (version == 3) {
    kind_ = Kind::btree;
    fields.take(1);
    offset_ = take_address(fields);
  }
  if (version != 4 && version != 5) return;
  const std::uint64_t flags = fields.number(1);
  const std::uint64_t axes = fields.number(1);
  const std::uint64_t extent_bytes = fields.number(1);
  for (std::uint64_t axis = 0; axis < axes; ++axis) chunk_bytes_ *= fields.number(extent_bytes);
  const std::uint64_t kind = fields.number(1);
  kind_ = kind == 1 ? Kind::single_chunk : kind == 3 ? Kind::fixed_array : Kind::other;
  if (kind_ == Kind::fixed_array) fields.take(1);
  if (kind_ == Kind::single_chunk && (flags & has_filtered_size) != 0) {
    filtered_size_ = fields.number(addressing.length_bytes);
    skipped_filters_ = fields.number(4);
  }
  offset_ = take_address(fields);
}

void ChunkIndex::require(bool holds) const {
  if (!holds)
    fail(ErrorKind::wrong_bytes, "{} is damaged: the index of its chunks is not intact",
         subject_.title);
}

std::optional<std::uint64_t> ChunkIndex::take_address(FieldReader& fields) const {
  const std::string_view bytes = fields.take(addressing_.address_bytes);
  if (bytes.find_first_not_of('\xff') == std::string_view::npos) return std::nullopt;
  return addressing_.base + FieldReader(bytes).number(bytes.size());
}

void ChunkIndex::locate(ChunkTable& table) const {
  if (!offset_) return;
  if (kind_ == Kind::btree) return BtreeWalk(*this, table).run();
  if (kind_ == Kind::fixed_array) return read_fixed_array(table);
  require(table.numbers == IndexBox{});
  table.all.front() = checked_chunk(
      file_, subject_.title, {*offset_, filtered_size_.value_or(chunk_bytes_)}, skipped_filters_);
}

// A fixed array is a header and a data block with one entry per chunk. A long block instead has a
// bitmap of the pages that were written, and is followed by those pages of entries.
void ChunkIndex::read_fixed_array(ChunkTable& table) const {
  constexpr std::size_t sum_bytes = 4;
  const auto read_intact = [&](Extent range, std::string_view signature) {
    std::string bytes = file_.read({range.offset, range.size + sum_bytes}, subject_.title);
    require(bytes.starts_with(signature) && ends_with_its_checksum(bytes));
    return bytes;
  };
  const std::size_t address_bytes = addressing_.address_bytes;
  const std::string header =
      read_intact({*offset_, 8 + addressing_.length_bytes + address_bytes}, "FAHD");
  FieldReader fields(std::string_view(header).substr(5));
  const bool is_filtered = fields.number(1) == 1;
  const std::uint64_t entry_bytes = fields.number(1);
  const std::uint64_t page_bits = fields.number(1);
  const std::uint64_t count = fields.number(addressing_.length_bytes);
  const auto block_offset = take_address(fields);
  const Index along = chunks_intersecting({{}, subject_.largest_extents}, table.extents).extents;
  require(page_bits < 32 && count == product(along) && count <= file_.size() &&
          table.numbers.within({{}, along}) == table.numbers &&
          entry_bytes >= address_bytes + (is_filtered ? 5 : 0));
  if (!block_offset) return;

  const std::uint64_t in_page = std::uint64_t{1} << page_bits;
  const bool is_paged = count > in_page;
  const std::size_t prefix_bytes = 6 + address_bytes;
  const std::string block =
      read_intact({*block_offset,
                   prefix_bytes + (is_paged ? divide_up(count, 8 * in_page) : count * entry_bytes)},
                  "FADB");
  std::string page = is_paged ? "" : block.substr(prefix_bytes);
  std::optional<std::uint64_t> loaded = is_paged ? std::nullopt : std::optional<std::uint64_t>(0);
  const Index steps = row_major(along, 1);
  table.numbers.for_each(all_ones, [&](const Index& chunk) {
    const std::uint64_t number = offset_by(steps, chunk);
    if (const std::uint64_t wanted = number / in_page; loaded != wanted) {
      if ((block.at(prefix_bytes + wanted / 8) & 0x80 >> wanted % 8) == 0) return;
      page =
          read_intact({*block_offset + block.size() + wanted * (in_page * entry_bytes + sum_bytes),
                       std::min(in_page, count - wanted * in_page) * entry_bytes},
                      "");
      loaded = wanted;
    }
    FieldReader entry(std::string_view(page).substr(number % in_page * entry_bytes, entry_bytes));
    const auto offset = take_address(entry);
    if (!offset) return;
    const std::uint64_t size = is_filtered ? entry.number(entry.size() - 4) : chunk_bytes_;
    table.all[table.place_of(chunk)] =
        checked_chunk(file_, subject_.title, {*offset, size}, is_filtered ? entry.number(4) : 0);
  });
}

}  // namespace sluice::detail::hdf5
