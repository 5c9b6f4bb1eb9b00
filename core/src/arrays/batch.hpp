#pragma once

#include <mutex>
#include <span>

#include <sluice/segment.hpp>

#include "arrays/box_plan.hpp"
#include "arrays/tiling.hpp"

namespace sluice::detail {

/// The values of one tile of a stored box, in their stored type and order.
struct Piece {
  /// Where the values are: in the batch's buffer if the piece has an `offset`, and otherwise in the
  /// View itself.
  [[nodiscard]] std::byte* values(std::byte* buffer) const {
    return offset ? buffer + *offset : plan->memory_of(box).data;
  }

  BoxPlan* plan;
  IndexBox box;
  StridedLayout layout;
  std::optional<std::size_t> offset;
  /// The index of the piece's first word in the batch's results. If the piece is converted, that
  /// word locates its first conversion error (see `StridedCopy`). The checksums come next.
  std::size_t first_result;
  /// The index of the first result of the DEFLATE encoder or decoder, if the piece uses one.
  std::optional<std::size_t> first_chunk_result{};
};

/// Pieces of one file that are transferred together and pass through the stages together.
struct Batch {
  [[nodiscard]] StorageForm form() const { return pieces.front().plan->form; }
  /// The copies and checksums of the batch. If `can_find_faults` is set, the caller must first set
  /// all bits of `results`.
  [[nodiscard]] StageWork stages(Direction direction, std::byte* buffer,
                                 std::uint64_t* results) const;
  /// The file offsets and memory addresses of the stored bytes.
  [[nodiscard]] std::vector<Segment> segments(std::byte* buffer, Space space) const;

  /// A batch's GPU buffer holds the values, then the results, then the chunks.
  [[nodiscard]] std::size_t results_offset() const { return round_up(buffer_bytes, 8); }
  [[nodiscard]] std::size_t results_bytes() const { return results * sizeof(std::uint64_t); }
  [[nodiscard]] std::uint64_t* results_in(std::byte* buffer) const {
    return reinterpret_cast<std::uint64_t*>(buffer + results_offset());
  }
  [[nodiscard]] std::size_t chunks_offset() const {
    return round_up(results_offset() + results_bytes(), chunks_bytes > 0 ? page_size() : 1);
  }
  [[nodiscard]] std::size_t scratch_bytes() const { return chunks_offset() + chunks_bytes; }

  std::vector<Piece> pieces;
  /// The batch's sequence number within its `Batcher`, from 0.
  std::uint64_t number = 0;
  /// The size of the stored values, before any compression.
  std::uint64_t stored_bytes = 0;
  /// The total size of all later batches.
  std::uint64_t bytes_to_follow = 0;
  std::size_t buffer_bytes = 0;
  std::size_t results = 0;
  /// Buffer space for the stored chunks that kernels read, or for the encoder's workspace.
  std::size_t chunks_bytes = 0;
  /// For a read, where the stored chunks are within those `chunks_bytes`.
  std::optional<ChunkRanges> ranges;
  bool can_find_faults = false;
};

[[nodiscard]] std::vector<Segment> segments_of(const ChunkRanges& ranges, std::byte* buffer,
                                               Space space);

/// Cuts boxes into batches. Any number of threads may take batches concurrently.
class Batcher {
 public:
  struct Limits {
    /// The tile sizes for a View whose axis order matches the file's, and for a transposed View.
    Tiling::Size in_order;
    Tiling::Size transposed;
    /// The buffer size, which must hold the stored bytes, their padding and the results.
    std::size_t capacity;
    /// Whether the stages run on the CPU. Where possible, stored bytes bypass the buffer and go
    /// straight to a View on the side that runs the stages.
    bool is_on_host;
  };

  /// The limits for stages on a GPU, with buffers of `capacity` bytes.
  [[nodiscard]] static Limits limits_for_device(std::size_t capacity, const Options& options);
  /// Whether all batches of the box stay within the capacity.
  [[nodiscard]] static bool fits(const BoxPlan& plan, const Limits& limits);

  Batcher(std::span<BoxPlan* const> plans, const Limits& limits);

  /// The next batch, or nullopt if none is left or `stop` has been called.
  [[nodiscard]] std::optional<Batch> next();
  [[nodiscard]] std::vector<Batch> all();
  void stop();

  /// An upper bound on the scratch memory of any one batch that is being compressed.
  [[nodiscard]] std::size_t scratch_for_all() const;
  /// An estimate of the number of batches.
  [[nodiscard]] std::uint64_t count() const;

 private:
  [[nodiscard]] Tiling::Size size_for(const BoxPlan& plan) const;
  /// Shrinks `size` to leave room for the stored chunks or the encoder's workspace.
  [[nodiscard]] Tiling::Size within_capacity(const BoxPlan& plan, Tiling::Size size) const;
  [[nodiscard]] Batch take_pieces();
  /// Adds a tile to the batch. Returns false if the batch cannot take it.
  bool add(Batch& batch, BoxPlan& plan, IndexBox tile) const;

  const Limits limits_;
  std::uint64_t count_ = 0;
  /// Guards the members below.
  std::mutex mutex_;
  std::span<BoxPlan* const> plans_;
  /// The tiling of `plans_.front()`.
  std::optional<Tiling> tiling_;
  std::uint64_t next_tile_ = 0;
  std::uint64_t bytes_left_ = 0;
  std::uint64_t next_number_ = 0;
};

}  // namespace sluice::detail
