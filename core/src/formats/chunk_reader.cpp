#include "formats/chunk_reader.hpp"

#include <cstring>

#include "codecs/stages.hpp"
#include "formats/chunk_cache.hpp"

namespace sluice::detail {

void fill_with(std::string_view element, std::byte* to, std::uint64_t count) {
  if (count == 0) return;
  const std::size_t each = element.copy(reinterpret_cast<char*>(to), element.size());
  for (std::uint64_t done = 1; done < count; done *= 2)
    std::memcpy(to + done * each, to, std::min(done, count - done) * each);
}

std::uint64_t ChunkReader::read(const ChunkGrid& grid, const ChunkTable& table, const IndexBox& box,
                                std::byte* packed, const Fetch& fetch) {
  const std::size_t element_bytes = grid.fill_value.size();
  const StridedLayout layout = row_major_layout(box.extents, element_bytes);
  const IndexBox held = box.within({{}, grid.held});
  const auto place = [&](const IndexBox& whole, const std::byte* values) {
    run_on_host(
        {Direction::read,
         {copy_of_part(whole.within(held), {packed, layout, box.start},
                       {values, row_major_layout(whole.extents, element_bytes), whole.start})}});
  };
  const auto is_wanted_whole = [&](const IndexBox& whole) {
    return whole.within(held) == whole.within({{}, grid.held});
  };
  bool has_gaps = held != box;
  std::vector<const StoredChunk*> chunks;
  std::vector<IndexBox> boxes;
  std::vector<std::pair<IndexBox, CachedChunk>> cached;
  if (held.count() > 0) {
    table.for_each(held, [&](std::size_t number, const IndexBox& whole) {
      const StoredChunk& chunk = table.all[number];
      if (!chunk.is_written()) return (void)(has_gaps = true);
      if (CachedChunk found = is_wanted_whole(whole) ? nullptr : find_cached(grid, chunk))
        return (void)cached.emplace_back(whole, std::move(found));
      chunks.push_back(&chunk);
      boxes.push_back(whole);
    });
  }
  if (has_gaps) fill_with(grid.fill_value, packed, box.count());
  std::uint64_t from_cache = 0;
  for (const auto& [whole, values] : cached) {
    place(whole, values->data());
    from_cache += whole.within(held).count() * element_bytes;
  }
  if (chunks.empty()) return from_cache;
  const ChunkRanges ranges(chunks, grid.file->size(), false);
  const std::byte* stored = fetch(ranges);
  for (std::size_t number = 0; number < chunks.size(); ++number) {
    const StoredChunk& chunk = *chunks[number];
    const std::byte* values = grid.unfilter({stored + ranges.places[number], chunk.size},
                                            chunk.skipped_filters, buffers_);
    place(boxes[number], values);
    if (!is_wanted_whole(boxes[number])) add_to_cache(grid, chunk, values);
  }
  return from_cache;
}

void ChunkReader::read(const ChunkGrid& grid, const ChunkTable& table, const IndexBox& box,
                       std::byte* packed) {
  read(grid, table, box, packed, [&](const ChunkRanges& ranges) {
    std::byte* bytes = stored_.ensure_size(ranges.bytes).data();
    for (const auto& [in_file, place] : ranges.ranges)
      grid.file->read_values_into(in_file, bytes + place);
    return bytes;
  });
}

}  // namespace sluice::detail
