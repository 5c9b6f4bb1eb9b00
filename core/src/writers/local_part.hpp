#pragma once

#include <deque>
#include <map>

#include <sluice/added_array.hpp>

#include "writers/array_settings.hpp"
#include "writers/rank_group.hpp"
#include "writers/shared_faces.hpp"

namespace sluice::detail {

/// Names the alternatives of the variant `Distribution`, in the same order.
enum class DistributionKind { replicated, placed, concatenated, blocks };
[[nodiscard]] inline DistributionKind distribution_kind(const NamedSpan& view) {
  return static_cast<DistributionKind>(view.distribution.index());
}

/// An array of a save, as one rank sees it.
struct LocalArray {
  const NamedSpan* added;
  /// Has the stored type. For concatenated rows and for blocks the first extent is 0, because only
  /// rank 0 learns the total.
  ArraySpec spec;
  FaceAxes shared_faces{};
};

/// A non-empty box that this rank stores.
struct LocalBox {
  const LocalArray* array;
  StoredBox stored;
  PlacedView view;
  std::optional<kernels::Conversion> conversion;
  /// The box's index in the snapshot's `EncodedArrays`, if it is encoded there.
  std::optional<std::size_t> encoded{};
};

/// The shared faces of each array that has any, as determined by rank 0.
using FacesByName = std::map<std::string, FaceAxes>;

/// One rank's part of a save, and the description of it that the rank sends to rank 0.
class LocalPart {
 public:
  /// Hashes the values that several ranks hold, so that rank 0 can compare them. That reads the
  /// values, after waiting for the earlier work in `stream`.
  LocalPart(std::span<const NamedSpan* const> views, const FacesByName& faces,
            const RankGroup& group, Stream stream);

  /// Reads the file offsets that `CollectivePlan::append_places` has written.
  void take_places(WordReader& words);

  std::deque<LocalArray> arrays;
  /// In the order of their arrays.
  std::vector<LocalBox> boxes;
  /// The number of arrays, and then two lists per array. The first holds what must be equal on all
  /// ranks, starting with the name. The second says where this rank's values are in the array.
  Words shapes;
  /// Per array: a hash of the values that other ranks hold too, and the newly set attributes.
  Words facts;

 private:
  [[nodiscard]] std::uint64_t add_replicated(const LocalArray& array);
  [[nodiscard]] std::uint64_t add_placed(LocalArray& array, Words& local);
  void add_rows(LocalArray& array, Words& local);
  void add_blocks(LocalArray& array, Words& local);
  void add_box(const LocalArray& array, const PlacedView& view);

  const RankGroup& group_;
  Stream stream_;
};

/// Throws an error that names the first difference between rank 0's list in `LocalPart::shapes` and
/// the same list of `rank`.
[[noreturn]] void fail_for_difference(std::span<const std::uint64_t> root_words,
                                      std::span<const std::uint64_t> others, std::size_t rank);

/// Appends the newly set attributes. Rank 0 appends an empty set, since its attributes are the
/// reference.
void append_fresh(Words& words, const LocalAttributes& local, const RankGroup& group);

/// Sets the shape of an array of rows or blocks from the local `shape`, with 0 as the unknown first
/// extent.
[[nodiscard]] ArraySpec with_unknown_length(ArraySpec spec, DistributionKind kind,
                                            std::span<const std::uint64_t> shape);
/// The box of such rows, or of one such block, as if it started at index 0.
[[nodiscard]] IndexBox first_box_of(const ArraySpec& spec, DistributionKind kind,
                                    std::span<const std::uint64_t> shape);

}  // namespace sluice::detail
