#include "writers/compressed_save.hpp"

namespace sluice::detail {
namespace {

Receipt write_snapshot(const ChunkSnapshot& snapshot, const Storage& file, Extent range,
                       const Options& options, const RequestContext& context) {
  std::vector<Segment> parts = snapshot.parts();
  for (Segment& part : parts) part.offset += range.offset;
  BatchTransfer transfer;
  const Receipt receipt =
      transfer.start(std::move(parts), *file.state(), Purpose::ordinary, 0,
                     {Direction::write, options, Space::host, range.size, true, context});
  transfer.settle();
  return receipt;
}

Receipt compress_again(Compression& compression, std::size_t boxes, const Storage& file,
                       Extent range, const RequestContext& context) {
  std::vector<std::vector<StoredChunk>> measured;
  for (std::size_t box = 0; box < boxes; ++box) {
    for (StoredChunk& chunk : measured.emplace_back(compression.chunks_of(box)))
      chunk.offset += range.offset;
  }
  FileSink sink(file, range.end());
  const Receipt receipt = compression.run(sink, range.offset, context);
  for (std::size_t box = 0; box < boxes; ++box) {
    if (measured[box] != compression.chunks_of(box)) fail_as_changed_while_saved();
  }
  return receipt;
}

std::vector<std::uint64_t> table_offsets(std::span<const LocalBox> boxes) {
  std::vector<std::uint64_t> offsets;
  for (const LocalBox& box : boxes) {
    if (box.stored.chunk_extents) offsets.push_back(box.stored.checksums->offset);
  }
  return offsets;
}

}  // namespace

CompressedSave::CompressedSave(std::span<const LocalBox> boxes, const Options& options)
    : options_(options), compression_(std::make_shared<Compression>(options)) {
  for (const LocalBox& box : boxes) {
    if (!box.stored.chunk_extents) continue;
    compression_->add(box.array->spec, box.stored, box.view, box.conversion);
    ++count_;
  }
}

void CompressedSave::compress(Stream stream, ChunkSnapshot* snapshot) {
  if (is_empty()) return;
  wait_for(stream);
  ChunkSink none;
  if ((snapshot_ = snapshot) != nullptr) snapshot->clear();
  (void)compression_->run(snapshot != nullptr ? *snapshot : none, 0, {});
}

void CompressedSave::append_chunks(Words& words) const {
  words.push_back(compression_->end());
  for (std::size_t box = 0; box < count_; ++box) {
    for (const StoredChunk& chunk : compression_->chunks_of(box))
      append(words, {chunk.offset, chunk.size});
  }
}

void CompressedSave::add_tables(FileFrame& frame, std::span<const std::uint64_t> offsets) const {
  for (std::size_t box = 0; box < count_; ++box)
    frame.metadata[offsets[box]] = compression_->table_of(box);
}

void CompressedSave::add_to(ArrayWrite& write, std::span<const LocalBox> boxes,
                            std::uint64_t room) const {
  if (is_empty()) return;
  const Extent range{room, compression_->end()};
  write.add_chunks(range.size, compression_->node(),
                   [*this, tables = table_offsets(boxes), range](
                       const Storage& file, FileFrame& frame, const RequestContext& context) {
                     const Receipt receipt =
                         snapshot_ != nullptr
                             ? write_snapshot(*snapshot_, file, range, options_, context)
                             : compress_again(*compression_, count_, file, range, context);
                     add_tables(frame, tables);
                     return receipt;
                   });
}

void CompressedSave::stream_to(ArrayWrite& write, std::span<const LocalBox> boxes,
                               Finish finish) const {
  write.add_chunks(compression_->value_bytes(), compression_->node(),
                   [*this, tables = table_offsets(boxes), finish = std::move(finish)](
                       const Storage& file, FileFrame& frame, const RequestContext& context) {
                     GrowingFileSink sink(file, frame.size);
                     const Receipt receipt = compression_->run(sink, frame.size, context);
                     frame.size = compression_->end();
                     Words chunks;
                     append_chunks(chunks);
                     finish(frame, chunks);
                     add_tables(frame, tables);
                     preallocate(file, frame.size);
                     truncate_to(file, frame.size);
                     return receipt;
                   });
}

}  // namespace sluice::detail
