#include "arrays/chunk_batch.hpp"

namespace sluice::detail {
namespace {

/// Describes one chunk of a piece. The values of a chunk that Sluice wrote are contiguous within
/// the piece.
kernels::DeflateChunk chunk_within(const Piece& piece, const IndexBox& whole, std::byte* buffer) {
  kernels::DeflateChunk chunk =
      deflate_chunk(whole.extents, piece.layout.element_bytes, whole.within(piece.box).count());
  chunk.values = reinterpret_cast<kernels::u8*>(piece.values(buffer)) +
                 offset_by(piece.layout.strides, whole.relative_to(piece.box.start).start);
  return chunk;
}

}  // namespace

std::vector<const StoredChunk*> chunks_to_read(const Batch& batch) {
  std::vector<const StoredChunk*> chunks;
  for (const Piece& piece : batch.pieces) {
    const ChunkTable& table = *piece.plan->table;
    chunks_intersecting(piece.box, table.extents).for_each(all_ones, [&](const Index& chunk) {
      chunks.push_back(&table.all[table.place_of(chunk)]);
    });
  }
  return chunks;
}

ChunkDecoding::ChunkDecoding(const Batch& batch, std::byte* buffer) {
  auto place = batch.ranges->places.begin();
  (batch.form() == StorageForm::plain_chunks
       ? placements.copies.reserve(batch.ranges->places.size())
       : inflations.reserve(batch.ranges->places.size()));
  for (const Piece& piece : batch.pieces) {
    const ChunkTable& table = *piece.plan->table;
    const PlacedValues values{piece.values(buffer), piece.layout, piece.box.start};
    const StridedLayout in_chunk = row_major_layout(table.extents, piece.layout.element_bytes);
    table.for_each(piece.box, [&](std::size_t number, const IndexBox& whole) {
      std::byte* stored = buffer + batch.chunks_offset() + *place++;
      if (batch.form() == StorageForm::plain_chunks) {
        return placements.copies.push_back(
            copy_of_part(whole.within(piece.box), values, {stored, in_chunk, whole.start}));
      }
      kernels::DeflateChunk& chunk = inflations.emplace_back(chunk_within(piece, whole, buffer));
      chunk.stored = reinterpret_cast<kernels::u8*>(stored);
      chunk.stream_bytes = table.all[number].size;
      chunk.index_bytes = table.all[number].index_bytes;
      chunk.results = batch.results_in(buffer) + *piece.first_chunk_result;
    });
  }
}

ChunkEncoding::ChunkEncoding(const Batch& batch, std::byte* buffer)
    : results_(batch.results_in(buffer)) {
  auto* workspace = reinterpret_cast<kernels::u8*>(buffer + batch.chunks_offset());
  for (const Piece& piece : batch.pieces) {
    ChunkTable& table = *piece.plan->new_table;
    std::uint64_t* results = batch.results_in(buffer) + *piece.first_chunk_result;
    table.for_each(piece.box, [&](std::size_t number, const IndexBox& whole) {
      kernels::DeflateChunk& chunk = chunks.emplace_back(chunk_within(piece, whole, buffer));
      chunk.workspace = std::exchange(workspace, workspace + chunk.workspace_bytes());
      chunk.results = std::exchange(results, results + chunk.blocks());
      notes_.push_back(&table.all[number]);
    });
  }
}

void ChunkEncoding::measure_all(const std::uint64_t* results) {
  for (kernels::DeflateChunk& chunk : chunks) measure(chunk, results + (chunk.results - results_));
}

std::uint64_t ChunkEncoding::stored_bytes() const {
  std::uint64_t bytes = 0;
  for (const kernels::DeflateChunk& chunk : chunks) bytes += chunk.stream_bytes + chunk.index_bytes;
  return bytes;
}

void ChunkEncoding::place(std::uint64_t offset, std::byte* memory) {
  auto note = notes_.begin();
  for (kernels::DeflateChunk& chunk : chunks) {
    chunk.stored = reinterpret_cast<kernels::u8*>(memory);
    **note++ = {offset, chunk.stream_bytes, 0, chunk.index_bytes};
    offset += chunk.stream_bytes + chunk.index_bytes;
    memory += chunk.stream_bytes + chunk.index_bytes;
  }
}

}  // namespace sluice::detail
