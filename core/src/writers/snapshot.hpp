#pragma once

#include <memory>
#include <vector>

#include <sluice/saving.hpp>

#include "arrays/encoded_arrays.hpp"
#include "writers/own_part.hpp"
#include "writers/snapshot_block.hpp"

namespace sluice::detail {

/// `copy` has the View's extents, and no gaps unless it has the View's strides too.
void copy_and_finish(const StridedMemory& copy, const StridedMemory& view);

/// Copies of some Views. The memory is kept from one time to the next, since allocating it takes
/// far longer than the copy.
class SnapshotMemory {
 public:
  explicit SnapshotMemory(const SnapshotOptions& options) : options_(options) {}

  /// Points the plain boxes to their copies, which are there once `stream` has passed its present
  /// end. Its later work may change the Views. Nothing may still use the last copies.
  ///
  /// A copy that crosses the link is given its stored form on the way, if the GPU can do that, so
  /// that the write has no work left for the CPU. Those are returned. Any other copy has the type
  /// of its View, and the order of its strides.
  [[nodiscard]] std::unique_ptr<EncodedArrays> take(Stream stream, std::span<OwnBox> boxes);

 private:
  [[nodiscard]] SnapshotBlock& block_for(const StridedMemory& view);
  /// Behind the copies, each block has `spare_bytes` more, from its `used` on.
  [[nodiscard]] std::vector<StridedMemory> make_room(std::span<OwnBox* const> boxes,
                                                     std::size_t spare_bytes);

  SnapshotOptions options_;
  std::vector<SnapshotBlock> blocks_;
};

}  // namespace sluice::detail
