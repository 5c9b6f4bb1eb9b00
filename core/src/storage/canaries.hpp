#pragma once

#include <memory>
#include <vector>

#include "drive/truncation_canary.hpp"
#include "storage/volume.hpp"

namespace sluice::detail {

[[noreturn]] void fail_changing(const Volume& volume);

/// Watches all files of a volume for a truncation, which leaves false zeros in a read: it zeroes
/// the rest of its last page even while that is being copied, and the file may have grown back
/// before anyone looks.
class Canaries {
 public:
  /// A file's shared canary may also die of a cut beyond the range, and may be dead already.
  enum class Kind { shared, own };

  Canaries(Volume& volume, Extent range, Kind kind);

  /// A file that has been truncated since its canary was set, or null.
  [[nodiscard]] const File* truncated_file() const;
  /// The volume's bytes before this offset are all watched. It is at most `end`.
  [[nodiscard]] std::uint64_t watched_before(std::uint64_t end) const;
  /// Whether all of `range` is watched.
  [[nodiscard]] bool watches(Extent range) const;
  /// Checks the bytes of a finished read that no canary watches, which are those of each file's
  /// last page, and reads them again if need be. `copier` can reach the read's memory.
  void mend_false_zeros(Command read, Device copier) const;

 private:
  Volume& volume_;
  /// One for each member; null for one that is no file, or has no share of the range.
  std::vector<std::shared_ptr<const TruncationCanary>> each_;
};

}  // namespace sluice::detail
