#pragma once

#include "arrays/array_write.hpp"
#include "arrays/compression.hpp"
#include "writers/chunk_snapshot.hpp"
#include "writers/own_part.hpp"

namespace sluice::detail {

/// The compressed boxes of one rank in one save. Its chunks lie together.
class CompressedSave {
 public:
  CompressedSave(std::span<const OwnBox> boxes, const Options& options);

  [[nodiscard]] bool is_empty() const { return count_ == 0; }

  /// Ranks cannot talk in the background, so they compress before the file is laid out. With no
  /// snapshot the chunks are only measured, and are made again later.
  void compress(Stream stream, ChunkSnapshot* snapshot);
  /// The bytes of all chunks, and then the offset and the size of each.
  void append_chunks(Words& words) const;

  /// After `compress`, once the boxes have their places. The chunks go to the offset `room`.
  void add_to(ArrayWrite& write, std::span<const OwnBox> boxes, std::uint64_t room) const;
  /// In place of all that, for the one writer of a file. The chunks go straight to the end of the
  /// frame. `finish` then gets the frame, and the words of `append_chunks`.
  using Finish = std::function<void(FileFrame&, const Words&)>;
  void stream_to(ArrayWrite& write, std::span<const OwnBox> boxes, Finish finish) const;

 private:
  void add_tables(FileFrame& frame, std::span<const std::uint64_t> offsets) const;

  std::size_t count_ = 0;
  const ChunkSnapshot* snapshot_ = nullptr;
  Options options_;
  std::shared_ptr<Compression> compression_;
};

}  // namespace sluice::detail
