#pragma once

#include <deque>
#include <map>

#include <sluice/added_array.hpp>

#include "writers/array_settings.hpp"
#include "writers/rank_group.hpp"
#include "writers/shared_faces.hpp"

namespace sluice::detail {

/// The alternatives of a `Distribution`, in their order.
enum class Spread { whole, placed, concatenated, blocks };
[[nodiscard]] inline Spread spread_of(const NamedSpan& view) {
  return static_cast<Spread>(view.distribution.index());
}

struct OwnArray {
  const NamedSpan* added;
  /// With the stored type. Only rank 0 learns how many rows or blocks there are in all, so here
  /// that extent is 0.
  ArrayHeading heading;
  FaceAxes shared_faces{};
};

/// Some values that this rank stores. The box is not empty.
struct OwnBox {
  const OwnArray* array;
  StoredBox stored;
  PlacedView view;
  std::optional<kernels::Conversion> conversion;
  /// Its number among the `EncodedArrays` of a snapshot, if it is one of those.
  std::optional<std::size_t> encoded{};
};

/// For each array that has shared faces, as rank 0 has found them.
using FacesByName = std::map<std::string, FaceAxes>;

/// One rank's part of a save, and what it tells rank 0 about it.
class OwnPart {
 public:
  /// To let rank 0 compare the values that several ranks have, it reads them, after the earlier
  /// work of `stream`.
  OwnPart(std::span<const NamedSpan* const> views, const FacesByName& faces, const RankGroup& group,
          Stream stream);

  /// Takes what `JointPlan::append_places` has said.
  void take_places(WordReader& words);

  std::deque<OwnArray> arrays;
  /// In the order of their arrays.
  std::vector<OwnBox> boxes;
  /// The number of arrays. Then for each a list of all that the ranks must have alike, which begins
  /// with the name, and a list that says where this rank's values lie.
  Words shapes;
  /// For each array a hash of values that others have too, and its fresh attributes.
  Words facts;

 private:
  [[nodiscard]] std::uint64_t add_whole(const OwnArray& array);
  [[nodiscard]] std::uint64_t add_placed(OwnArray& array, Words& own);
  void add_rows(OwnArray& array, Words& own);
  void add_blocks(OwnArray& array, Words& own);
  void add_box(const OwnArray& array, const PlacedView& view);

  const RankGroup& group_;
  Stream stream_;
};

/// For two of the lists in `OwnPart::shapes` that should be alike.
[[noreturn]] void fail_for_difference(std::span<const std::uint64_t> leaders,
                                      std::span<const std::uint64_t> others, std::size_t rank);

/// Nothing on rank 0, whose attributes the others are compared with.
void append_fresh(Words& words, const OwnAttributes& own, const RankGroup& group);

/// A heading for rows or blocks whose own shape is `shape`, and whose total is not known.
[[nodiscard]] ArrayHeading with_unknown_length(ArrayHeading heading, Spread spread,
                                               std::span<const std::uint64_t> shape);
/// The box of such rows, or of one such block, as if it were the array's first.
[[nodiscard]] IndexBox first_box_of(const ArrayHeading& heading, Spread spread,
                                    std::span<const std::uint64_t> shape);

}  // namespace sluice::detail
