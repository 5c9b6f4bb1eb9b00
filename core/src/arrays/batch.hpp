#pragma once

#include <mutex>
#include <span>

#include <sluice/segment.hpp>

#include "arrays/box_plan.hpp"
#include "arrays/tiling.hpp"

namespace sluice::detail {

/// The values of one tile of a stored box, in their stored type and order.
struct Piece {
  /// They lie in the View itself, unless the piece has an offset in its batch's buffer.
  [[nodiscard]] std::byte* values(std::byte* buffer) const {
    return offset ? buffer + *offset : plan->memory_of(box).data;
  }

  BoxPlan* plan;
  IndexBox box;
  StridedLayout layout;
  std::optional<std::size_t> offset;
  /// Among its batch's results. A piece that is converted has its misfit there; its checksums
  /// follow.
  std::size_t first_result;
  /// For a piece whose chunks the kernels' code compresses or decodes.
  std::optional<std::size_t> first_chunk_result{};
};

/// Pieces of one file, which go through the engine together, and through the stages together.
struct Batch {
  [[nodiscard]] Form form() const { return pieces.front().plan->form; }
  /// `results` starts with all bits set if the batch `can_find_faults`.
  [[nodiscard]] StageWork stages(Direction direction, std::byte* buffer,
                                 std::uint64_t* results) const;
  /// Where the stored bytes lie in the file and in memory.
  [[nodiscard]] std::vector<Segment> segments(std::byte* buffer, Space space) const;

  /// In a buffer of the GPU's, the results follow the values, and the chunks follow those.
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
  /// The batches of a `Batcher` count from 0.
  std::uint64_t number = 0;
  /// Before any compression.
  std::uint64_t stored_bytes = 0;
  /// Those of all later batches.
  std::uint64_t bytes_to_follow = 0;
  std::size_t buffer_bytes = 0;
  std::size_t results = 0;
  /// For the stored bytes of chunks that kernels read, or for the encoder's workspace.
  std::size_t chunks_bytes = 0;
  /// Where in those bytes they lie.
  std::optional<ChunkRanges> ranges;
  bool can_find_faults = false;
};

[[nodiscard]] std::vector<Segment> segments_of(const ChunkRanges& ranges, std::byte* buffer,
                                               Space space);

/// Cuts boxes into batches, for any number of threads.
class Batcher {
 public:
  struct Limits {
    /// For a View in the file's order of axes, and for one in another order.
    Tiling::Size in_order;
    Tiling::Size transposed;
    /// For the stored bytes, their padding and the results together.
    std::size_t capacity;
    /// Where the stages run. Stored bytes go straight to a View in such memory if they can.
    bool is_on_host;
  };

  /// For stages on a GPU, with buffers of `capacity` bytes.
  [[nodiscard]] static Limits limits_for_device(std::size_t capacity, const Options& options);
  /// Whether all batches of the box stay within the capacity.
  [[nodiscard]] static bool fits(const BoxPlan& plan, const Limits& limits);

  Batcher(std::span<BoxPlan* const> plans, const Limits& limits);

  /// Nothing at the end, or after `stop`.
  [[nodiscard]] std::optional<Batch> next();
  [[nodiscard]] std::vector<Batch> all();
  void stop();

  /// Enough for any batch of chunks that are being compressed.
  [[nodiscard]] std::size_t scratch_for_all() const;
  /// About.
  [[nodiscard]] std::uint64_t count() const;

 private:
  [[nodiscard]] Tiling::Size size_for(const BoxPlan& plan) const;
  /// Leaves room for the stored bytes of chunks, or for their workspace.
  [[nodiscard]] Tiling::Size within_capacity(const BoxPlan& plan, Tiling::Size size) const;
  [[nodiscard]] Batch take_pieces();
  /// False if the batch has no room for it.
  bool add(Batch& batch, BoxPlan& plan, IndexBox tile) const;

  const Limits limits_;
  std::uint64_t count_ = 0;
  /// Guards all below.
  std::mutex mutex_;
  std::span<BoxPlan* const> plans_;
  /// That of the first of the boxes.
  std::optional<Tiling> tiling_;
  std::uint64_t next_tile_ = 0;
  std::uint64_t bytes_left_ = 0;
  std::uint64_t next_number_ = 0;
};

}  // namespace sluice::detail
