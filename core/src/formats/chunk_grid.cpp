#include "formats/chunk_grid.hpp"

#include "formats/fields.hpp"

namespace sluice::detail {

IndexBox chunks_intersecting(const IndexBox& elements, const Index& chunk) {
  IndexBox numbers = elements;
  for (unsigned axis = 0; axis < max_rank; ++axis) {
    if (chunk[axis] == 1) continue;
    numbers.start[axis] /= chunk[axis];
    numbers.extents[axis] = divide_up(elements.end(axis), chunk[axis]) - numbers.start[axis];
  }
  return numbers;
}

std::span<std::byte> ChunkBuffer::ensure_size(std::size_t size) {
  if (size > capacity_) {
    capacity_ = 0;
    memory_.reset();
    memory_ = std::make_unique_for_overwrite<std::byte[]>(size);  // NOLINT(*-avoid-c-arrays)
    capacity_ = size;
  }
  return {memory_.get(), size};
}

// A side index only speeds up decoding, so an implausible size is treated as no index.
void ChunkGrid::add_side_indexes(ChunkTable& table, const std::string& title) const {
  const Index steps =
      row_major(chunks_intersecting({{}, held}, extents).extents, sizeof(std::uint64_t));
  const Index run = table.numbers.run_in(chunks_intersecting({{}, held}, extents).extents);
  table.numbers.for_each(run, [&](const Index& first) {
    const std::string list = file->read_values(
        {*side_index_list + offset_by(steps, first), product(run) * sizeof(std::uint64_t)}, title);
    FieldReader sizes(list);
    for (StoredChunk& chunk : std::span(table.all).subspan(table.place_of(first), product(run))) {
      const std::uint64_t size = sizes.number(sizeof size);
      if (chunk.skipped_filters == 0 && size < chunk.size &&
          file->holds({chunk.offset + chunk.size, size}))
        chunk.index_bytes = static_cast<std::uint32_t>(size);
    }
  });
}

ChunkRanges::ChunkRanges(std::span<const StoredChunk* const> chunks, std::uint64_t file_size,
                         bool is_for_kernels)
    : places(chunks.size()) {
  // Other programs' files have index nodes between the chunks, so a range may span small gaps.
  constexpr std::uint64_t longest_gap = 16 * kib;
  std::vector<std::size_t> order(chunks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t one) { return chunks[one]->offset; });
  for (auto first = order.begin(), next = first; first != order.end();) {
    std::uint64_t start = chunks[*first]->offset;
    std::uint64_t end = start;
    for (; next != order.end(); ++next) {
      const StoredChunk& chunk = *chunks[*next];
      if (chunk.offset > end + std::min<std::uint64_t>(longest_gap, chunk.size / 8)) break;
      end = std::max(end, chunk.offset + chunk.size + (is_for_kernels ? chunk.index_bytes : 0));
    }
    const bool is_long = end - start >= (is_for_kernels ? 32 : 2) * page_size();
    if (is_long) {
      start = round_down(start, page_size());
      end = std::min(round_up(end, page_size()), file_size);
    }
    const std::size_t place = round_up(bytes, is_long ? page_size() : 16);
    ranges.push_back({{start, end - start}, place});
    for (; first != next; ++first) places[*first] = place + (chunks[*first]->offset - start);
    bytes = place + (end - start);
  }
}

}  // namespace sluice::detail
