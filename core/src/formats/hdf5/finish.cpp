// The sizes of compressed chunks are known only in the background, where libhdf5 must not be
// called. So libhdf5 lays their datasets out without chunks, and this file adds the chunk indexes
// to the frame.
#include "formats/hdf5/finish.hpp"

#include "formats/box_list.hpp"
#include "formats/formats.hpp"
#include "formats/hdf5/object_header.hpp"
#include "formats/hdf5/seal.hpp"

namespace sluice::detail {
namespace hdf5 {
namespace {

constexpr std::size_t checksum_bytes = 4;
const Addressing addressing;

/// Reads a frame through the same interface as an `OpenFile`, and edits it.
struct FrameEditor {
  [[nodiscard]] std::uint64_t size() const { return frame.size; }
  /// The bytes from `offset` to the end of the piece of metadata that contains it.
  [[nodiscard]] std::span<char> from(std::uint64_t offset) const {
    auto& [start, bytes] = *std::prev(frame.metadata.upper_bound(offset));
    return std::span(bytes).subspan(std::min(offset - start, bytes.size()));
  }
  [[nodiscard]] std::string read(Extent range, std::string_view /*what*/) const {
    const std::span<char> bytes = from(range.offset);
    return {bytes.data(), std::min(bytes.size(), range.size)};
  }
  template <class... Args>
  [[noreturn]] void fail_damaged(const Args&... /*message*/) const {
    fail(ErrorKind::unavailable, "this libhdf5 lays chunks out in a way that Sluice does not know");
  }

  /// Overwrites bytes within a structure, and updates the checksum at the structure's end.
  void replace(Extent structure, std::uint64_t offset, std::string_view bytes) const {
    std::ranges::copy(bytes, from(offset).begin());
    std::string sum;
    append_number(sum, lookup3({from(structure.offset).data(), structure.size - checksum_bytes}),
                  checksum_bytes);
    std::ranges::copy(sum, from(structure.end() - checksum_bytes).begin());
  }

  FileFrame& frame;
};

std::string with_checksum(std::string bytes) {
  append_number(bytes, lookup3(bytes), checksum_bytes);
  return bytes;
}

/// Encodes HDF5's "fixed array" chunk index, for the file offset `offset`.
std::string fixed_array(std::span<const StoredChunk> chunks, std::size_t chunk_bytes,
                        bool has_filters, unsigned page_bits, std::uint64_t offset) {
  using namespace std::string_literals;
  constexpr std::size_t header_bytes = 28;
  // Readers derive this width from the chunk size by the same formula.
  const std::size_t size_bytes = 1 + (std::bit_width(chunk_bytes) + 7) / 8;
  const char client = has_filters ? '\1' : '\0';
  std::string header = "FAHD\0"s + client;
  append_number(header, has_filters ? 8 + size_bytes + 4 : 8, 1);
  append_number(header, page_bits, 1);
  append_number(header, chunks.size());
  append_number(header, offset + header_bytes);

  const std::size_t in_page = std::size_t{1} << page_bits;
  const std::size_t page_count = chunks.size() > in_page ? divide_up(chunks.size(), in_page) : 0;
  std::string block = "FADB\0"s + client;
  append_number(block, offset);
  for (std::size_t page = 0; page < page_count; page += 8)
    append_number(block, 0xff00 >> std::min<std::size_t>(8, page_count - page), 1);
  std::string pages;
  for (std::size_t first = 0; first < chunks.size(); first += in_page) {
    std::string entries;
    for (const StoredChunk& chunk :
         chunks.subspan(first, std::min(in_page, chunks.size() - first))) {
      append_number(entries, chunk.offset);
      if (!has_filters) continue;
      append_number(entries, chunk.size, size_bytes);
      append_number(entries, chunk.skipped_filters, 4);
    }
    page_count > 0 ? pages += with_checksum(entries) : block += entries;
  }
  return with_checksum(header) + with_checksum(block) + pages;
}

std::vector<StoredChunk> chunks_of(const PlannedArray& array, const PlannedDataset& dataset) {
  const Index& extents = *dataset.chunk;
  const std::uint64_t chunk_bytes = product(extents) * array.element_bytes();
  ChunkTable table({{}, dataset.extents}, extents);
  for (const auto& [number, origin] : dataset.members) {
    const StoredBox& stored = array.boxes[number];
    std::uint64_t next = 0;
    table.for_each({origin, stored.box.extents}, [&](std::size_t place, const IndexBox& /*box*/) {
      table.all[place] = array.is_compressed ? stored.chunks[next]
                                             : StoredChunk{stored.offset + next * chunk_bytes};
      ++next;
    });
  }
  return std::move(table.all);
}

/// Records a dataset's chunks in the frame. The layout message ends with the index type, that
/// type's fields, and an address that is still undefined. A separate index, if one is needed, is
/// appended to `indexes`, which will follow the frame.
void record_chunks(const FrameEditor& editor, const PlannedArray& array,
                   const PlannedDataset& dataset, std::string& indexes, BoxSource& source) {
  const std::vector<StoredChunk> chunks = chunks_of(array, dataset);
  const ObjectHeader header(editor, addressing, dataset.address);
  FieldReader message(header.layout);
  const bool is_chunked = message.take(3).starts_with("\4\2");
  const std::uint64_t axes = message.number(1);
  message.take(axes * message.number(1));
  const std::uint64_t kind = message.number(1);
  std::string fields;
  std::string index;
  if (kind == 1 && chunks.size() == 1) {
    append_number(fields, chunks.front().size);
    append_number(fields, chunks.front().skipped_filters, 4);
    append_number(fields, chunks.front().offset);
  } else if (kind == 3) {
    const auto page_bits = static_cast<unsigned>(message.number(1));
    append_number(fields, editor.size() + indexes.size());
    index = fixed_array(chunks, product(*dataset.chunk) * array.element_bytes(),
                        array.is_compressed, page_bits, editor.size() + indexes.size());
  }
  if (!is_chunked || fields.empty() || fields.size() != message.size()) editor.fail_damaged();
  const std::uint64_t place = header.layout_offset + header.layout.size() - fields.size();
  editor.replace(header.layout_chunk, place, fields);
  const std::string& locating = index.empty() ? fields : index;
  source.index = {index.empty() ? place : editor.size() + indexes.size(), locating.size()};
  source.index_checksum = checksum(locating.data(), locating.size());
  indexes += index;
}

std::vector<BoxSource> sources_of(const PlannedArray& array, const std::string& data_folder) {
  std::vector<BoxSource> sources;
  sources.reserve(array.datasets.size());
  for (const PlannedDataset& dataset : array.datasets)
    sources.push_back({dataset.file > 0 ? data_file_name(data_folder, dataset.file) : "", {}});
  return sources;
}

void record_box_list(FileFrame& frame, const PlannedArray& array,
                     std::span<const BoxSource> sources) {
  const FrameEditor editor{frame};
  const std::string layout = ObjectHeader(editor, addressing, array.address).layout;
  Words list{checksum(layout.data(), layout.size())};
  list.reserve(array.boxes.size() * (2 * array.shape.size() + 5));
  append_box_list(list, array.shape.size(), sources, array.boxes);
  list.push_back(checksum(list.data(), bytes_of(list).size()));
  frame.metadata[array.list_offset] = bytes_of(list);
}

void close(FileFrame& frame, std::string indexes) {
  // The size of a version 3 superblock, and the offset of its end-of-file address.
  constexpr Extent superblock{0, 48};
  constexpr std::uint64_t place_of_end = 28;
  if (!indexes.empty()) frame.size += (frame.metadata[frame.size] = std::move(indexes)).size();
  std::string end;
  append_number(end, frame.size);
  FrameEditor{frame}.replace(superblock, place_of_end, end);
  seal(frame);
}

}  // namespace

std::uint64_t words_in_list(const PlannedArray& array, const std::string& data_folder) {
  const std::size_t rank = array.shape.size();
  Words sources;
  append_box_list(sources, rank, sources_of(array, data_folder), {});
  std::uint64_t count = 2 + sources.size();
  for (const StoredBox& stored : array.boxes) count += words_for(stored, rank);
  return count;
}

void rename_data_folder(FileFrame& frame, std::string_view old_name, std::string_view name) {
  // The mappings of a virtual dataset are one global heap object, preceded by its size. The object
  // begins with a version, the number of mappings and the first mapping's file name, and ends with
  // a checksum.
  constexpr std::size_t before_first_file = 9;
  const FrameEditor editor{frame};
  for (auto& [offset, bytes] : frame.metadata) {
    for (std::size_t at = 0; (at = bytes.find(old_name, at)) != std::string::npos;) {
      const std::size_t start = at - before_first_file;
      const std::size_t end =
          start + FieldReader(std::string_view(bytes).substr(start - 8)).number(8);
      if (end > bytes.size() || end < at + name.size() + checksum_bytes) editor.fail_damaged();
      for (; (at = bytes.find(old_name, at)) < end; at += name.size())
        name.copy(&bytes[at], name.size());
      editor.replace({offset + start, end - start}, offset + start, {});
      at = end;
    }
  }
}

}  // namespace hdf5

void finish_hdf5(std::span<FileFrame> frames, const FileLayout& layout) {
  std::vector<std::string> indexes(frames.size());
  for (const PlannedArray& array : layout.arrays) {
    if (!array.is_listed() && !array.datasets.front().chunk) continue;
    std::vector<BoxSource> sources = hdf5::sources_of(array, layout.data_folder);
    for (auto source = sources.begin(); const PlannedDataset& dataset : array.datasets) {
      if (dataset.chunk)
        hdf5::record_chunks({frames[dataset.file]}, array, dataset, indexes[dataset.file], *source);
      ++source;
    }
    if (array.is_listed()) hdf5::record_box_list(frames.front(), array, sources);
  }
  for (std::size_t file = 0; file < frames.size(); ++file)
    hdf5::close(frames[file], std::move(indexes[file]));
}

}  // namespace sluice::detail
