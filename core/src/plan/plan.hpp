#pragma once

#include <array>
#include <cstdint>

#include "base/sizes.hpp"

namespace sluice::detail {

/// The code that runs a step. Each executor has a file of the same name in execute/.
enum class Executor : std::uint8_t {
  /// One system call and, for a GPU, one blocking copy.
  plain,
  /// Threads copy straight to or from the caller's host memory.
  cpu_copy,
  /// The drive reads or writes the caller's memory, through its queues.
  queued,
  /// The bytes pass through the staging ring.
  staged,
  /// The GPU copies from a pinned mapping of the file.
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
  /// Queued commands on whole blocks, which bypass the page cache.
  queue,
  /// A Registration's mapping.
  registered_mapping,
  /// The mapping that a Storage keeps for lookups.
  lookup_mapping,
  /// Mappings that last only as long as the step.
  own_mapping,
};

/// When the CPU uses non-temporal stores. They are faster for one core. But each byte then crosses
/// the memory bus twice more, which limits the bandwidth of many cores.
enum class Streaming : std::uint8_t { never, in_tail, also_while_gpu_waits };

struct Step {
  Executor executor;
  AccessMethod access;
  /// The byte positions of the transfer that this step moves.
  Extent part;
  unsigned threads = 1;
  /// The number of pieces that each thread keeps in flight.
  unsigned depth = 1;
  std::size_t piece = 0;
  /// The number of bytes at the end of the step that must be kept out of, or evicted from, the
  /// cores' private caches. A GPU reads data in a private cache at a third of the PCIe bandwidth.
  /// Earlier bytes need no such care, because later pieces evict them.
  std::size_t evicted_tail = 0;
  Streaming streaming = Streaming::never;
  /// Whether each piece needs many small copies to the GPU.
  bool is_scattered = false;
  /// Whether the path should have moved these bytes in place, but needs a bounce buffer.
  bool is_bounced = false;
  /// Whether the planner chose this step, and the caller did not demand it. If such a step throws
  /// `unavailable`, the transfer is planned again without its method.
  bool is_optional = false;

  [[nodiscard]] bool is_from_mapping() const { return access >= AccessMethod::registered_mapping; }
};

/// The steps of a transfer, which run in sequence. There are at most three: the whole blocks, and
/// the unaligned head and tail.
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
