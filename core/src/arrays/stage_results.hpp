#pragma once

#include <mutex>

#include "arrays/batch.hpp"
#include "arrays/stored_checksums.hpp"

namespace sluice::detail {

/// Thrown if the inflate kernel finds that a chunk does not match its side index.
struct UndecodedChunk : Error {
  using Error::Error;
};

/// Collects the results of each batch's stages, from any thread. A read's checksums are compared
/// with those in the file, and a write's checksums are stored in their `BoxPlan`.
class StageResults {
 public:
  /// `plans` must outlive this object.
  StageResults(Direction direction, std::span<BoxPlan* const> plans, bool reaches_drive = false);

  /// Throws `wrong_bytes` for a damaged block.
  void review(const Batch& batch, const std::uint64_t* results);
  /// Whether the values can still be read, so that an error message can show one.
  enum class Values { readable, unreadable };
  /// Throws for the first value, in file order, that did not fit its new type. Call it after the
  /// last batch, since batches finish in any order.
  void require_all_fit(Values values = Values::readable) const;

 private:
  struct ConversionError {
    const BoxPlan* plan;
    Index index;
  };

  void review_checksums(const Piece& piece, const std::uint64_t* found);
  void note_conversion_error(const Piece& piece, std::uint64_t offset);

  const Direction direction_;
  StoredChecksums expected_;
  /// Guards `first_error_`.
  std::mutex mutex_;
  std::optional<ConversionError> first_error_;
};

}  // namespace sluice::detail
