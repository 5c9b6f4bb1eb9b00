#pragma once

#include "arrays/batch.hpp"
#include "codecs/deflate_stages.hpp"

// The work on the chunks of a batch. `buffer` has its values, its results and its chunks' memory.
namespace sluice::detail {

/// The chunks that a read's batch needs, piece after piece.
[[nodiscard]] std::vector<const StoredChunk*> chunks_to_read(const Batch& batch);

/// What turns those into the values of the pieces, once they lie in the buffer.
struct ChunkDecoding {
  ChunkDecoding(const Batch& batch, std::byte* buffer);

  StageWork placements{Direction::read};
  std::vector<kernels::DeflateChunk> inflations;
};

/// The chunks that a write's batch makes of its values.
struct ChunkEncoding {
  ChunkEncoding(const Batch& batch, std::byte* buffer);

  /// From the host's copy of the batch's results.
  void measure_all(const std::uint64_t* results);
  [[nodiscard]] std::uint64_t stored_bytes() const;
  /// Gives them their places, back to back in the file and in memory, and notes those in the plans.
  void place(std::uint64_t offset, std::byte* memory);

  std::vector<kernels::DeflateChunk> chunks;

 private:
  const std::uint64_t* results_;
  std::vector<StoredChunk*> notes_;
};

}  // namespace sluice::detail
