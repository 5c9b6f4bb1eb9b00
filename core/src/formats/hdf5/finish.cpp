// The sizes of compressed chunks are known only in the background, where libhdf5 may not be called.
// So libhdf5 lays their datasets out with no chunks, and this file enters them into the frame.
#include "formats/formats.hpp"
#include "formats/hdf5/object_header.hpp"
#include "formats/hdf5/seal.hpp"

namespace sluice::detail {
namespace hdf5 {
namespace {

constexpr std::size_t checksum_bytes = 4;

/// Reads a frame as an `OpenFile` reads a file, and changes it.
struct FrameEditor {
  [[nodiscard]] std::uint64_t size() const { return frame.size; }
  /// The rest of the piece of metadata that holds this offset.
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

  /// Changes some bytes within a structure that ends with its checksum.
  void replace(Extent structure, std::uint64_t offset, std::string_view bytes) const {
    std::ranges::copy(bytes, from(offset).begin());
    std::string sum;
    append_number(sum, lookup3(read({structure.offset, structure.size - checksum_bytes}, "")),
                  checksum_bytes);
    std::ranges::copy(sum, from(structure.end() - checksum_bytes).begin());
  }

  FileFrame& frame;
};

std::string with_checksum(std::string bytes) {
  append_number(bytes, lookup3(bytes), checksum_bytes);
  return bytes;
}

/// The HDF5 structure of that name, for filtered chunks, as it is to stand at `offset`.
std::string fixed_array(std::span<const StoredChunk> chunks, std::size_t chunk_bytes,
                        unsigned page_bits, std::uint64_t offset) {
  using namespace std::string_literals;
  constexpr std::size_t header_bytes = 28;
  // A reader works this out by itself.
  const std::size_t size_bytes = 1 + (std::bit_width(chunk_bytes) + 7) / 8;
  std::string header = "FAHD\0\1"s;
  append_number(header, 8 + size_bytes + 4, 1);
  append_number(header, page_bits, 1);
  append_number(header, chunks.size());
  append_number(header, offset + header_bytes);

  const std::size_t in_page = std::size_t{1} << page_bits;
  const std::size_t page_count = chunks.size() > in_page ? divide_up(chunks.size(), in_page) : 0;
  std::string block = "FADB\0\1"s;
  append_number(block, offset);
  for (std::size_t page = 0; page < page_count; page += 8)
    append_number(block, 0xff00 >> std::min<std::size_t>(8, page_count - page), 1);
  std::string pages;
  for (std::size_t first = 0; first < chunks.size(); first += in_page) {
    std::string entries;
    for (const StoredChunk& chunk :
         chunks.subspan(first, std::min(in_page, chunks.size() - first))) {
      append_number(entries, chunk.offset);
      append_number(entries, chunk.size, size_bytes);
      append_number(entries, chunk.skipped_filters, 4);
    }
    page_count > 0 ? pages += with_checksum(entries) : block += entries;
  }
  return with_checksum(header) + with_checksum(block) + pages;
}

/// The dataset's layout message ends with the kind of its index, that kind's own fields, and an
/// address that is still undefined. Any index is added to `indexes`, which follows the frame.
void enter_chunks(const FrameEditor& editor, const StoredBox& stored, std::size_t element_bytes,
                  std::string& indexes) {
  const Addressing addressing;
  const ObjectHeader header(editor, addressing, stored.offset);
  Fields message(header.layout);
  const bool is_chunked = message.take(3).starts_with("\4\2");
  const std::uint64_t axes = message.number(1);
  message.take(axes * message.number(1));
  const std::uint64_t kind = message.number(1);
  std::string fields;
  if (kind == 1 && stored.chunks.size() == 1) {
    append_number(fields, stored.chunks.front().size);
    append_number(fields, stored.chunks.front().skipped_filters, 4);
    append_number(fields, stored.chunks.front().offset);
  } else if (kind == 3) {
    const auto page_bits = static_cast<unsigned>(message.number(1));
    const std::uint64_t offset = editor.size() + indexes.size();
    append_number(fields, offset);
    indexes += fixed_array(stored.chunks, product(*stored.chunk_extents) * element_bytes, page_bits,
                           offset);
  }
  if (!is_chunked || fields.empty() || fields.size() != message.size()) editor.fail_damaged();
  editor.replace(header.layout_chunk, header.layout_offset + header.layout.size() - fields.size(),
                 fields);
}

}  // namespace
}  // namespace hdf5

void finish_hdf5(FileFrame& frame, std::span<const PlannedArray> arrays) {
  // In a superblock of version 3.
  constexpr Extent superblock{0, 48};
  constexpr std::uint64_t place_of_end = 28;
  const hdf5::FrameEditor editor{frame};
  std::string indexes;
  for (const PlannedArray& array : arrays) {
    for (const StoredBox& stored : array.boxes) {
      if (stored.chunk_extents) hdf5::enter_chunks(editor, stored, array.element_bytes(), indexes);
    }
  }
  if (!indexes.empty()) frame.size += (frame.metadata[frame.size] = std::move(indexes)).size();
  std::string end;
  append_number(end, frame.size);
  editor.replace(superblock, place_of_end, end);
  hdf5::seal(frame);
}

}  // namespace sluice::detail
