#pragma once

#include <memory>
#include <vector>

#include <sluice/saving.hpp>

#include "arrays/encoded_arrays.hpp"
#include "checkpoints/snapshot_block.hpp"

namespace sluice::detail {

/// Copies of some Views. The memory is kept from one time to the next, since allocating it takes
/// far longer than the copy.
class SnapshotMemory {
 public:
  /// A copy that crosses the link is given its stored form on the way, if the GPU can do that, so
  /// that the write has no work left for the CPU. Any other has the order of its View's strides.
  struct Copies {
    std::unique_ptr<EncodedArrays> encoded;
    /// For each View, its number among those.
    std::vector<std::optional<std::size_t>> numbers;
  };

  explicit SnapshotMemory(const CheckpointOptions& options) : options_(options) {}

  /// Points `views` to the copies, which are there once `stream` has passed its present end. Its
  /// later work may change the Views. Nothing may still use the last copies.
  [[nodiscard]] Copies take(Stream stream, std::span<const PlannedArray> arrays,
                            std::span<PlacedView> views);

 private:
  [[nodiscard]] SnapshotBlock& block_for(const StridedMemory& view);
  /// Behind the copies, each block has `spare_bytes` more, from its `used` on.
  [[nodiscard]] std::vector<StridedMemory> make_room(std::span<const PlacedView> views,
                                                     std::size_t spare_bytes);

  CheckpointOptions options_;
  std::vector<SnapshotBlock> blocks_;
};

}  // namespace sluice::detail
