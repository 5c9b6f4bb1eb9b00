#pragma once

#include "arrays/array_write.hpp"
#include "arrays/compression.hpp"
#include "writers/chunk_snapshot.hpp"
#include "writers/local_part.hpp"

namespace sluice::detail {

/// The compressed boxes of one rank in one save. The rank's chunks are contiguous in the file.
class CompressedSave {
 public:
  CompressedSave(std::span<const LocalBox> boxes, const Options& options);

  [[nodiscard]] bool is_empty() const { return count_ == 0; }

  /// Compresses before the file is laid out, since ranks cannot communicate in the background.
  /// Without a snapshot, the chunks are only measured, and the write compresses them again.
  void compress(Stream stream, ChunkSnapshot* snapshot);
  /// Appends the total size of the chunks, and then the offset and size of each.
  void append_chunks(Words& words) const;

  /// Adds the chunks to `write`, at the file offset `room`. Call after `compress`, once the boxes
  /// have their offsets.
  void add_to(ArrayWrite& write, std::span<const LocalBox> boxes, std::uint64_t room) const;
  /// `stream_to` replaces the three calls above if the file has a single writer. The chunks are
  /// written directly after the frame as they are compressed. `finish` then gets the frame and the
  /// words of `append_chunks`.
  using Finish = std::function<void(FileFrame&, const Words&)>;
  void stream_to(ArrayWrite& write, std::span<const LocalBox> boxes, Finish finish) const;

 private:
  void add_tables(FileFrame& frame, std::span<const std::uint64_t> offsets) const;

  std::size_t count_ = 0;
  const ChunkSnapshot* snapshot_ = nullptr;
  Options options_;
  std::shared_ptr<Compression> compression_;
};

}  // namespace sluice::detail
