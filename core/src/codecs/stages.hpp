#pragma once

#include <vector>

#include <sluice/options.hpp>

#include "base/layouts.hpp"
#include "kernels/block_checksums.hpp"
#include "kernels/strided_copy.hpp"

// The stages between stored bytes and a View, described so that either the CPU or a GPU can run
// them.
namespace sluice::detail {

/// A copy that packs, unpacks, transposes or converts. Both layouts have the same extents.
struct StridedCopy {
  std::byte* to;
  StridedLayout to_layout;
  const std::byte* from;
  StridedLayout from_layout;
  /// Null if the elements stay as they are.
  const kernels::Conversion* conversion = nullptr;
  /// Receives, as a running minimum, the byte offset of the first element whose value the new type
  /// cannot represent. The offset refers to the stored side of the copy.
  std::uint64_t* error_offset = nullptr;
};

/// Strided memory whose first element has the index `origin` in some array.
struct PlacedValues {
  const std::byte* data;
  StridedLayout layout;
  Index origin;
};

/// The copy of `part`, a box of the array that both `to` and `from` contain.
[[nodiscard]] inline StridedCopy copy_of_part(const IndexBox& part, PlacedValues to,
                                              PlacedValues from) {
  for (PlacedValues* side : {&to, &from}) {
    side->data += offset_by(side->layout.strides, part.relative_to(side->origin).start);
    side->layout.extents = part.extents;
  }
  return {const_cast<std::byte*>(to.data), to.layout, from.data, from.layout};
}

/// The initial value of `*StridedCopy::error_offset`.
inline constexpr std::uint64_t no_error_offset = ~std::uint64_t{0};

/// The copies and checksums of one batch. Checksums always cover the stored bytes, so a read
/// computes them before its copies, and a write after.
struct StageWork {
  Direction direction;
  std::vector<StridedCopy> copies{};
  std::vector<kernels::BlockRuns> checksums{};
};

/// A copy expressed as the fewest possible nested loops.
struct CopyLoops {
  explicit CopyLoops(const StridedCopy& copy);

  /// The length of a run that is contiguous in both source and destination. 0 for a conversion.
  std::uint64_t run_bytes;
  /// The loops around a run, by ascending destination stride. Entries from `count` on have one
  /// step.
  std::array<kernels::Loop, max_rank> loops;
  unsigned count = 0;
};

/// Runs the stages on the calling thread. The CPU must be able to access all memory in `work`.
void run_on_host(const StageWork& work);

}  // namespace sluice::detail
