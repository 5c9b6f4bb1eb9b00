#pragma once

#include <mutex>

#include "arrays/batch.hpp"
#include "arrays/stored_checksums.hpp"

namespace sluice::detail {

/// A kernel has found that a chunk and its side index do not fit together.
struct UndecodedChunk : Error {
  using Error::Error;
};

/// Takes what the stages have found in each batch, from any thread. A read's checksums are compared
/// with the file's, and a write's are kept in their boxes.
class StageResults {
 public:
  /// `boxes` must outlast this.
  StageResults(Direction direction, std::span<BoxPlan* const> plans, bool reaches_drive = false);

  /// Throws `wrong_bytes` for a damaged block.
  void review(const Batch& batch, const std::uint64_t* results);
  /// After the last batch, since batches end in any order. Throws for the first value of an array
  /// that did not fit its new type.
  enum class Values { at_hand, gone };
  void require_all_fit(Values values = Values::at_hand) const;

 private:
  struct Misfit {
    const BoxPlan* plan;
    Index index;
  };

  void review_checksums(const Piece& piece, const std::uint64_t* found);
  void note_misfit(const Piece& piece, std::uint64_t offset);

  const Direction direction_;
  StoredChecksums expected_;
  /// Guards the misfit.
  std::mutex mutex_;
  std::optional<Misfit> misfit_;
};

}  // namespace sluice::detail
