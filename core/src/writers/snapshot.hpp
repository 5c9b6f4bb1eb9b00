#pragma once

#include <memory>
#include <vector>

#include <sluice/saving.hpp>

#include "arrays/encoded_arrays.hpp"
#include "writers/local_part.hpp"
#include "writers/snapshot_block.hpp"

namespace sluice::detail {

/// Copies `view` to `copy`, and waits. `copy` has the View's extents, and is either packed or has
/// the View's strides.
void copy_and_finish(const StridedMemory& copy, const StridedMemory& view);

/// The memory for the copies of a snapshot. It is reused from one save to the next, since
/// allocating it takes far longer than the copy.
class SnapshotMemory {
 public:
  explicit SnapshotMemory(const SnapshotOptions& options) : options_(options) {}

  /// Copies the uncompressed boxes, and points their Views at the copies. The copies are complete
  /// once `stream` has run the work enqueued so far, and its later work may change the Views. The
  /// previous copies must no longer be in use.
  ///
  /// If the GPU can, it converts a copy that crosses PCIe to its stored form on the way, so that
  /// the write has no work left for the CPU. Those arrays are returned. Any other copy keeps its
  /// View's type and axis order.
  [[nodiscard]] std::unique_ptr<EncodedArrays> take(Stream stream, std::span<LocalBox> boxes);

 private:
  [[nodiscard]] SnapshotBlock& block_for(const StridedMemory& view);
  /// Allocates the copies. Each block also gets `spare_bytes` after its copies, starting at its
  /// `used`.
  [[nodiscard]] std::vector<StridedMemory> allocate_copies(std::span<LocalBox* const> boxes,
                                                           std::size_t spare_bytes);

  SnapshotOptions options_;
  std::vector<SnapshotBlock> blocks_;
};

}  // namespace sluice::detail
