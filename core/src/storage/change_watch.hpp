#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <vector>

#include "drive/stamp.hpp"
#include "storage/canaries.hpp"

namespace sluice::detail {

/// A network file system asks its server for these, since its cached attributes hide the writes of
/// other hosts.
[[nodiscard]] struct statx fresh_status(const File& file);
[[nodiscard]] Stamp fresh_stamp(const File& file);

/// Tells whether the drives of a range have certainly been written to or truncated since the watch
/// was made. `CacheValidator` covers the writes that leave a file's mtime as it is. A watch never
/// changes, so threads and forked children can share it.
class ChangeWatch {
 public:
  ChangeWatch(Volume& volume, Extent range);

  [[nodiscard]] bool has_seen_a_change() const;
  /// Waits until buffered writes have ended and the next write would get a new time: Linux dates a
  /// write when it begins, and by a coarse clock.
  void wait_for_timestamp_tick() const;

 private:
  /// By the last write of each file. A controller has its `WriteEpoch` for a time.
  using States = std::vector<FileVersion>;
  [[nodiscard]] States look() const;

  Volume& volume_;
  Extent range_;
  States at_start_ = look();
  /// A truncation may get the same time as the write before it.
  Canaries canaries_{volume_, range_, Canaries::Kind::own};
};

}  // namespace sluice::detail
