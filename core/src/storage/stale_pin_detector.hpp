#pragma once

#include <atomic>

#include "memory/pages.hpp"
#include "storage/volume.hpp"

namespace sluice::detail {

/// Detects whether the pages that are pinned for a GPU still belong to the file. A truncation, a
/// punched hole or a direct write removes pages from the page cache, while the GPU keeps reading
/// the old pages. Timestamps cannot show this: they are coarse, and are set before a write.
///
/// Linux does remove such pages from every page table. So this class keeps a second mapping of the
/// range, which is populated once and never touched again. A page that is missing from that mapping
/// has been dropped.
class StalePinDetector {
 public:
  /// Must be constructed before the pages are pinned.
  StalePinDetector(Volume& volume, Extent range);

  /// Whether all pages of `part` are still present. `part` is relative to the start of the range.
  /// Also returns false if Linux cannot tell.
  [[nodiscard]] bool has_all_pages(Extent part) const;
  /// Whether a check has ever failed. If so, callers should check before a copy, and not only
  /// during it.
  [[nodiscard]] bool has_ever_failed() const { return has_ever_failed_; }

 private:
  Pages pages_;
  mutable std::atomic<bool> has_ever_failed_ = false;
};

}  // namespace sluice::detail
