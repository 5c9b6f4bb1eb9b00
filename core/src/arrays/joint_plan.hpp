#pragma once

#include <span>
#include <vector>

#include "arrays/rank_group.hpp"
#include "arrays/strided.hpp"
#include "formats/description.hpp"

// How the ranks of a checkpoint come to one list of arrays, with a box for each of them.
namespace sluice::detail {

/// The whole array that a View belongs to.
[[nodiscard]] ArrayHeading whole_array_of(const NamedSpan& view);

struct JointPlan {
  /// All ranks make it together. Throws unless they have the same step and arrays, and their boxes
  /// hold every value once.
  JointPlan(const RankGroup& group, std::span<const NamedSpan> views, std::uint64_t step);

  /// The places that a format has given the boxes, for those ranks that have not seen that.
  [[nodiscard]] Words places() const;
  void take_places(std::span<const std::uint64_t> places);

  std::size_t ranks = 1;
  std::vector<PlannedArray> arrays;
  /// This rank's part of each. It is empty for an array of which rank 0 has the same.
  std::vector<ArrayMemory> own;
};

}  // namespace sluice::detail
