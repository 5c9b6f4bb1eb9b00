#pragma once

#include <mutex>
#include <span>

#include <sluice/segment.hpp>

#include "arrays/box_plan.hpp"
#include "arrays/tiling.hpp"

namespace sluice::detail {

/// The stored bytes of one tile of a box.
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
};

/// Pieces of one file, which go through the engine together, and through the stages together.
struct Batch {
  /// `results` starts as `no_misfit` if any piece `converts`.
  [[nodiscard]] StageWork stages(Direction direction, std::byte* buffer,
                                 std::uint64_t* results) const;
  /// Where the stored bytes lie in the file and in memory.
  [[nodiscard]] std::vector<Segment> segments(std::byte* buffer, Space space) const;

  /// In a buffer of the GPU's, the results follow the values.
  [[nodiscard]] std::size_t results_offset() const { return round_up(buffer_bytes, 8); }
  [[nodiscard]] std::size_t results_bytes() const { return results * sizeof(std::uint64_t); }

  std::vector<Piece> pieces;
  std::uint64_t stored_bytes = 0;
  /// Those of all later batches.
  std::uint64_t bytes_to_follow = 0;
  std::size_t buffer_bytes = 0;
  std::size_t results = 0;
  bool converts = false;
};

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

  [[nodiscard]] std::uint64_t wanted_bytes() const { return wanted_bytes_; }
  /// About.
  [[nodiscard]] std::uint64_t count() const;

 private:
  [[nodiscard]] Tiling::Size size_for(const BoxPlan& plan) const;
  /// False if the batch has no room for it.
  bool add(Batch& batch, BoxPlan& plan, const IndexBox& tile) const;

  const Limits limits_;
  std::uint64_t wanted_bytes_ = 0;
  /// Guards all below.
  std::mutex mutex_;
  std::span<BoxPlan* const> plans_;
  /// That of the first of the boxes.
  std::optional<Tiling> tiling_;
  std::uint64_t next_tile_ = 0;
  std::uint64_t bytes_left_;
};

}  // namespace sluice::detail
