#pragma once

#include <memory>
#include <vector>

#include "drive/truncation_canary.hpp"
#include "storage/volume.hpp"

namespace sluice::detail {

[[noreturn]] void fail_changing(const Volume& volume);

/// Watches all files of a volume for a truncation, which can leave false zeros in a read. A
/// truncation zeroes the rest of the new last page even while that page is being copied, and the
/// file may grow back before its size is checked.
class Canaries {
 public:
  /// A file's `shared` canary may already be dead, and a truncation beyond the range may also kill
  /// it.
  enum class Kind { shared, own };

  Canaries(Volume& volume, Extent range, Kind kind);

  /// Returns a file that has been truncated since its canary was created, or null.
  [[nodiscard]] const File* truncated_file() const;
  /// Returns the largest offset, up to `end`, before which all bytes of the volume are watched.
  [[nodiscard]] std::uint64_t watched_before(std::uint64_t end) const;
  /// Whether all of `range` is watched.
  [[nodiscard]] bool watches(Extent range) const;
  /// Checks the bytes of a finished read that no canary watches, and reads them again if necessary.
  /// These are the bytes in each file's last page. `copier` must be able to access the read's
  /// memory.
  void fix_false_zeros(Command read, Device copier) const;

 private:
  Volume& volume_;
  /// One canary per member. Null if the member is not a file, or stores no part of the range.
  std::vector<std::shared_ptr<const TruncationCanary>> each_;
};

}  // namespace sluice::detail
