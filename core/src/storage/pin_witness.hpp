#pragma once

#include <atomic>

#include "memory/pages.hpp"
#include "storage/volume.hpp"

namespace sluice::detail {

/// Tells whether the pages that a GPU has pinned are still the file's own. A truncation, a punched
/// hole or a direct write takes pages out of the page cache, and the GPU goes on reading the old
/// ones. A file's times cannot show that: they are coarse, and are set before a write and not
/// after.
///
/// Linux does take such pages out of every page table. So the witness is a second mapping of the
/// range, which is populated once and never touched: a page that is missing there has been dropped.
class PinWitness {
 public:
  /// It must be made before the pages are pinned.
  PinWitness(Volume& volume, Extent range);

  /// `part` counts from the start of the range. False also if Linux does not say.
  [[nodiscard]] bool vouches_for(Extent part) const;
  /// Whether it has ever failed to vouch, so that it is better asked before a copy than during one.
  [[nodiscard]] bool is_in_doubt() const { return is_in_doubt_; }

 private:
  Pages pages_;
  mutable std::atomic<bool> is_in_doubt_ = false;
};

}  // namespace sluice::detail
