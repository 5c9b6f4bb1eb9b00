#pragma once

#include <set>
#include <span>
#include <vector>

#include "arrays/added_views.hpp"
#include "arrays/box_plan.hpp"
#include "checkpoints/rank_group.hpp"

// How the ranks of a checkpoint come to one list of arrays, with a box for each of them.
namespace sluice::detail {

struct CheckpointAttributes {
  Attributes values;
  /// The names that this rank has set since the last save or restore.
  std::set<std::string> fresh;
};

struct JointPlan {
  /// All ranks make it together. Throws unless they have the same step and arrays, their boxes hold
  /// every value once, and what only rank 0 saves is the same on all. For that it reads arrays
  /// without a box, after the earlier work of `stream`.
  JointPlan(const RankGroup& group, CheckpointViews& views, const CheckpointAttributes& attributes,
            std::uint64_t step, Stream stream);

  /// The places that a format has given the boxes, for those ranks that have not seen that.
  void append_places(Words& words) const;
  void take_places(WordReader& words);

  std::vector<PlannedArray> arrays;
  /// This rank's part of each. It is empty for an array of which rank 0 has the same.
  std::vector<PlacedView> own;

 private:
  void add_own(const RankGroup& group, const NamedSpan& view, Stream stream, Words& said);
  void add_boxes_of(std::size_t rank, WordReader said, const RankGroup& group, std::uint64_t step);

  /// For each array, a checksum of all but its box, and one of its values if it has no box.
  std::vector<std::pair<std::uint64_t, std::uint64_t>> fingerprints_;
};

}  // namespace sluice::detail
