#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <vector>

#include "drive/stamp.hpp"
#include "storage/canaries.hpp"

namespace sluice::detail {

/// Both functions force a network file system to ask its server, since cached attributes hide the
/// writes of other machines.
[[nodiscard]] struct statx fresh_status(const File& file);
[[nodiscard]] Stamp fresh_stamp(const File& file);

/// Detects whether the drives of a range have certainly been written to or truncated since the
/// watch was created. `CacheValidator` covers the writes that leave a file's mtime unchanged. A
/// watch is immutable, so threads and forked children can share it.
class ChangeWatch {
 public:
  ChangeWatch(Volume& volume, Extent range);

  [[nodiscard]] bool has_seen_a_change() const;
  /// Waits until buffered writes have finished and the next write would get a new timestamp. Linux
  /// timestamps a write when it begins, and with a coarse clock.
  void wait_for_timestamp_tick() const;

 private:
  /// The size and mtime of each file. For an NVMe controller, its `WriteEpoch` replaces the mtime.
  using States = std::vector<FileVersion>;
  [[nodiscard]] States query_states() const;

  Volume& volume_;
  Extent range_;
  States at_start_ = query_states();
  /// Needed because a truncation may get the same timestamp as the preceding write.
  Canaries canaries_{volume_, range_, Canaries::Kind::own};
};

}  // namespace sluice::detail
