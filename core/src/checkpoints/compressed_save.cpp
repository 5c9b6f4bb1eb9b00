#include "checkpoints/compressed_save.hpp"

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

}  // namespace

CompressedSave::CompressedSave(const RankGroup& group, JointPlan& plan, Stream stream,
                               ChunkSnapshot* snapshot, const Options& options)
    : rank_(group.rank()),
      snapshot_(snapshot),
      options_(options),
      compression_(std::make_shared<Compression>(options)) {
  said_ = group.gather([&] {
    std::size_t boxes = 0;
    for (std::size_t index = 0; index < plan.arrays.size(); ++index) {
      const StoredBox& stored = plan.arrays[index].boxes[rank_];
      if (!stored.chunk_extents) continue;
      compression_->add(plan.arrays[index], stored, plan.own[index]);
      plan.own[index].memory.layout.extents = {};
      ++boxes;
    }
    wait_for(stream);
    ChunkSink none;
    if (snapshot != nullptr) snapshot->clear();
    (void)compression_->run(snapshot != nullptr ? *snapshot : none, 0, {});
    Words words{compression_->end()};
    for (std::size_t box = 0; box < boxes; ++box) {
      for (const StoredChunk& chunk : compression_->chunks_of(box))
        words.insert(words.end(), {chunk.offset, chunk.size});
    }
    return words;
  });
}

std::uint64_t CompressedSave::offset_of(std::size_t rank, std::uint64_t first_offset) const {
  for (const Words& earlier : std::span(said_).first(rank))
    first_offset += round_up(earlier.front(), page_size());
  return first_offset;
}

std::uint64_t CompressedSave::finish_frame(FileFrame& frame, JointPlan& plan) const {
  const std::uint64_t first_offset = frame.size = round_up(frame.size, page_size());
  for (std::size_t rank = 0; rank < said_.size(); ++rank) {
    WordReader words(said_[rank]);
    const std::uint64_t bytes = words.next();
    for (PlannedArray& array : plan.arrays) {
      StoredBox& stored = array.boxes[rank];
      stored.chunks.resize(stored.chunk_count());
      for (StoredChunk& chunk : stored.chunks)
        chunk = {frame.size + words.next(), static_cast<std::uint32_t>(words.next())};
    }
    frame.size += round_up(bytes, page_size());
  }
  finish_hdf5(frame, plan.arrays);
  return first_offset;
}

void CompressedSave::add_to(ArrayWrite& write, const JointPlan& plan,
                            std::uint64_t first_offset) const {
  std::vector<std::uint64_t> tables;
  for (const PlannedArray& array : plan.arrays) {
    const StoredBox& stored = array.boxes[rank_];
    if (stored.chunk_extents) tables.push_back(stored.checksums->offset);
  }
  const Extent range{offset_of(rank_, first_offset), said_[rank_].front()};
  write.add_chunks(range.size, compression_->node(),
                   [compression = compression_, snapshot = snapshot_, options = options_, tables,
                    range](const Storage& file, FileFrame& frame, const RequestContext& context) {
                     const Receipt receipt =
                         snapshot != nullptr
                             ? write_snapshot(*snapshot, file, range, options, context)
                             : compress_again(*compression, tables.size(), file, range, context);
                     for (std::size_t box = 0; box < tables.size(); ++box)
                       frame.metadata[tables[box]] = compression->table_of(box);
                     return receipt;
                   });
}

}  // namespace sluice::detail
