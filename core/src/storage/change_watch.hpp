#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

#include "storage/canaries.hpp"

namespace sluice::detail {

/// Tells whether the drives of a range have been written to or truncated since it was made. It
/// never changes, so threads and forked children can share it.
class ChangeWatch {
 public:
  ChangeWatch(Volume& volume, Extent range);

  [[nodiscard]] bool has_seen_a_change() const;
  /// Waits out the writes that it could not see: Linux dates a write when it begins, and by a
  /// coarse clock. Bytes that are read afterwards hold until it sees a change.
  void await_blind_spell() const;

 private:
  /// For each file: the seconds and nanoseconds of its last write, and its size. For a controller:
  /// its `WriteEpoch`.
  using States = std::vector<std::tuple<std::int64_t, std::int64_t, std::int64_t>>;
  [[nodiscard]] States look() const;

  Volume& volume_;
  Extent range_;
  States at_start_ = look();
  /// A truncation may get the same time as the write before it.
  Canaries canaries_{volume_, range_, Canaries::Kind::own};
};

}  // namespace sluice::detail
