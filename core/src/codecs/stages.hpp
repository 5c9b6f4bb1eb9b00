#pragma once

#include <vector>

#include <sluice/options.hpp>

#include "base/layouts.hpp"
#include "kernels/block_checksums.hpp"
#include "kernels/strided_copy.hpp"

// The stages between stored bytes and a View, as work that the CPU or a GPU can do alike.
namespace sluice::detail {

/// Packs, unpacks, transposes or converts. Both layouts have the same extents.
struct StridedCopy {
  std::byte* to;
  StridedLayout to_layout;
  const std::byte* from;
  StridedLayout from_layout;
  /// Null if the elements stay as they are.
  const kernels::Conversion* conversion = nullptr;
  /// It is lowered to the offset, on the stored side, of each element that does not fit.
  std::uint64_t* misfit = nullptr;
};

/// Strided memory whose first element has the index `origin` in some array.
struct PlacedValues {
  const std::byte* data;
  StridedLayout layout;
  Index origin;
};

/// The copy of a box of that array which both hold.
[[nodiscard]] inline StridedCopy copy_of_part(const IndexBox& part, PlacedValues to,
                                              PlacedValues from) {
  for (PlacedValues* side : {&to, &from}) {
    side->data += offset_by(side->layout.strides, part.relative_to(side->origin).start);
    side->layout.extents = part.extents;
  }
  return {const_cast<std::byte*>(to.data), to.layout, from.data, from.layout};
}

/// What `StridedCopy::misfit` holds before the copy.
inline constexpr std::uint64_t no_misfit = ~std::uint64_t{0};

/// The checksums are always those of the stored side. So a read takes them before its copies, and a
/// write after.
struct StageWork {
  Direction direction;
  std::vector<StridedCopy> copies{};
  std::vector<kernels::BlockRuns> checksums{};
};

/// A copy as nested loops, with as few as there can be.
struct CopyLoops {
  explicit CopyLoops(const StridedCopy& copy);

  /// The bytes that lie together on both sides. For a conversion this is 0.
  std::uint64_t run_bytes;
  /// Around a run, by ascending stride in the destination. The rest have one step.
  std::array<kernels::Loop, max_rank> loops;
  unsigned count = 0;
};

/// All of its memory is the host's.
void run_on_host(const StageWork& work);

}  // namespace sluice::detail
