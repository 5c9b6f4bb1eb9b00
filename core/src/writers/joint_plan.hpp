#pragma once

#include "writers/own_part.hpp"

namespace sluice::detail {

/// Rank 0's view of a save: one list of arrays, with the boxes of all ranks. It is kept from one
/// save to the next, and made again only if some rank's shapes have changed.
class JointPlan {
 public:
  /// Throws unless the ranks have the same arrays, and their boxes hold every value once. It takes
  /// `OwnPart::shapes` from each reader. If neighbours share other faces than they have assumed,
  /// it corrects `faces` and returns false; all ranks must then describe their parts again.
  /// `arrange` may change the arrays of a new plan.
  [[nodiscard]] bool join(const OwnPart& own, std::span<WordReader> said, FacesByName& faces,
                          const std::function<void(std::span<PlannedArray>)>& arrange);
  /// Takes `OwnPart::facts` and the file's fresh attributes from each reader. Throws unless what
  /// only one rank saves is the same on the others.
  static void require_same_values(const OwnPart& own, const Attributes& attributes,
                                  std::span<WordReader> said);

  /// Takes the offset and the size of each compressed chunk of a rank, whose room begins at `room`.
  void take_chunks(unsigned rank, WordReader& said, std::uint64_t room);
  /// Once the file is laid out.
  void append_places(unsigned rank, Words& words) const;
  /// After a failure, which may have left the layout half made.
  void forget() { shapes_.clear(); }

  FileLayout layout;

 private:
  struct Place {
    StoredBox* stored;
    /// The axis that its rows or blocks are counted on.
    std::size_t first_axis;
  };

  /// What the plan was made from: each rank's shapes, and the attributes of the arrays.
  std::vector<Words> shapes_;
  Words attributes_;
  /// For each rank, in the order of its `OwnPart::boxes`.
  std::vector<std::vector<Place>> places_;
};

}  // namespace sluice::detail
