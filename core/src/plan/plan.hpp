#pragma once

#include <array>
#include <cstdint>

#include "base/sizes.hpp"

namespace sluice::detail {

/// What runs a step. Each has its file in execute/.
enum class Executor : std::uint8_t {
  /// One system call and, for a GPU, one blocking copy.
  plain,
  /// Threads move the bytes straight to or from the caller's host memory.
  cpu_copy,
  /// The drive does, through its queues.
  queued,
  /// They pass through the staging ring.
  staged,
  /// The GPU copies them out of a pinned mapping.
  device_copy,
  /// cuFile or hipFile.
  vendor,
  /// Each range of the storage gets a plan of its own.
  each_range,
};

/// How a step reaches the storage.
enum class AccessMethod : std::uint8_t {
  /// Blocking calls, which for a file go through the page cache.
  calls,
  /// Whole blocks, past the page cache.
  queue,
  /// A Registration's mapping.
  held_mapping,
  /// The mapping that a Storage keeps for lookups.
  kept_mapping,
  /// Mappings that last only as long as the step.
  own_mapping,
};

/// When the CPU stores past its caches. That is faster for one core. But each byte then crosses the
/// memory bus twice more, which holds many cores back.
enum class Streaming : std::uint8_t { never, in_tail, also_while_link_waits };

struct Step {
  Executor executor;
  AccessMethod access;
  /// Positions in the transfer's segments.
  Extent part;
  unsigned threads = 1;
  /// The pieces that each thread keeps under way.
  unsigned depth = 1;
  std::size_t piece = 0;
  /// A GPU copies bytes that still sit in a core's own cache at a third of the link's speed. Later
  /// pieces push the earlier ones out. So many bytes at the end must be kept or pushed out instead.
  std::size_t cooled_tail = 0;
  Streaming streaming = Streaming::never;
  /// Each piece takes many small copies to its GPU.
  bool is_scattered = false;
  /// The path was to move these bytes in place, and cannot.
  bool is_bounced = false;
  /// If this proves unavailable, the transfer is planned again without it.
  bool is_guess = false;

  [[nodiscard]] bool is_from_mapping() const { return access >= AccessMethod::held_mapping; }
};

/// The steps of a transfer, which run one after another. At most: whole blocks, and two edges.
class Plan {
 public:
  Step& add(const Step& step) { return steps_.at(count_++) = step; }
  [[nodiscard]] Step& last() { return steps_.at(count_ - 1); }

  [[nodiscard]] const Step* begin() const { return steps_.data(); }
  [[nodiscard]] const Step* end() const { return steps_.data() + count_; }

 private:
  std::array<Step, 3> steps_;
  std::size_t count_ = 0;
};

}  // namespace sluice::detail
