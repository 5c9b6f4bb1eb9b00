#pragma once

#include "writers/local_part.hpp"

namespace sluice::detail {

/// Rank 0's plan of a save: one list of arrays, with the boxes of all ranks. The plan is reused
/// from one save to the next, and rebuilt only if some rank's shapes have changed.
class CollectivePlan {
 public:
  /// Builds the plan from each rank's `LocalPart::shapes`. Throws unless all ranks have the same
  /// arrays and their boxes cover every value exactly once. If neighbours share other faces than
  /// the ranks assumed, corrects `faces` and returns false; all ranks must then describe their
  /// parts again. `arrange` may modify the arrays of a new plan.
  [[nodiscard]] bool join(const LocalPart& local, std::span<WordReader> messages,
                          FacesByName& faces,
                          const std::function<void(std::span<PlannedArray>)>& arrange);
  /// Reads each rank's `LocalPart::facts` and newly set file attributes. Throws if a value that
  /// only one rank saves differs on another rank.
  static void require_same_values(const LocalPart& local, const Attributes& attributes,
                                  std::span<WordReader> messages);

  /// Reads the offset and size of each compressed chunk of a rank. The offsets are relative to the
  /// file offset `room`.
  void take_chunks(unsigned rank, WordReader& messages, std::uint64_t room);
  /// Appends the file offsets of a rank's boxes. Call once the file is laid out.
  void append_places(unsigned rank, Words& words) const;
  /// Forces the next `join` to rebuild the plan. Call after a failure, which may have left the
  /// layout incomplete.
  void forget() { shapes_.clear(); }

  FileLayout layout;

 private:
  struct Place {
    StoredBox* stored;
    /// The axis along which the array's rows or blocks are counted.
    std::size_t first_axis;
  };

  /// The inputs that the plan was built from: each rank's shapes, and the arrays' attributes.
  std::vector<Words> shapes_;
  Words attributes_;
  /// Each rank's boxes, in the order of its `LocalPart::boxes`.
  std::vector<std::vector<Place>> places_;
};

}  // namespace sluice::detail
