#pragma once

#include "arrays/batch.hpp"
#include "codecs/deflate_stages.hpp"

// Prepares the decoding and encoding of a batch's chunks. `buffer` is the batch's buffer, which
// holds its values, results and chunks.
namespace sluice::detail {

/// The chunks that a batch must read, in the order of its pieces.
[[nodiscard]] std::vector<const StoredChunk*> chunks_to_read(const Batch& batch);

/// The work that turns the stored chunks in the buffer into the values of the pieces.
struct ChunkDecoding {
  ChunkDecoding(const Batch& batch, std::byte* buffer);

  StageWork placements{Direction::read};
  std::vector<kernels::DeflateChunk> inflations;
};

/// The chunks that a write compresses a batch's values into.
struct ChunkEncoding {
  ChunkEncoding(const Batch& batch, std::byte* buffer);

  /// Sets the chunks' compressed sizes from `results`, a host copy of the batch's results.
  void measure_all(const std::uint64_t* results);
  [[nodiscard]] std::uint64_t stored_bytes() const;
  /// Places the chunks back to back, from `offset` in the file and from `memory` in memory. Records
  /// the file offsets in the plans.
  void place(std::uint64_t offset, std::byte* memory);

  std::vector<kernels::DeflateChunk> chunks;

 private:
  const std::uint64_t* results_;
  std::vector<StoredChunk*> notes_;
};

}  // namespace sluice::detail
