#pragma once

// The state that the threads which use a cache share. The host initializes it, and reads it back
// after the kernels have ended.

#include <cstddef>
#include <cstdint>

#include <sluice/cache/line_table.hpp>
#include <sluice/kernel/ring_set.hpp>

namespace sluice::detail {

/// One shard of the statistics. A cache has many shards, so that groups seldom contend for one. The
/// counters only increase.
struct alignas(64) CacheCounters {
  std::uint64_t lookups = 0;
  std::uint64_t bytes_used = 0;
  std::uint64_t misses = 0;
  std::uint64_t prefetches = 0;
  std::uint64_t evictions = 0;
};

/// The first call with an invalid argument: an index out of range, or a destination with gaps.
struct CacheMisuse {
  std::uint32_t status = 0;
  std::uint64_t first = 0;
  std::uint64_t count = 0;
};

struct CacheState;

/// The parameters of a cache, which are constant. All pointers are addresses that the kernel can
/// use.
struct CacheLayout {
  SLUICE_FUNCTION std::uint32_t line_bytes() const { return value_bytes << line_shift; }
  SLUICE_FUNCTION std::uint32_t line_of(std::uint64_t index) const {
    return static_cast<std::uint32_t>(index >> line_shift);
  }
  SLUICE_FUNCTION std::uint32_t place_in_line(std::uint64_t index) const {
    return (static_cast<std::uint32_t>(index) & ((1U << line_shift) - 1)) * value_bytes;
  }
  SLUICE_FUNCTION std::byte* slot(std::uint32_t number) const {
    return slots + std::uint64_t{number} * line_bytes();
  }

  LineTableMemory table;
  std::byte* slots = nullptr;
  CacheCounters* tallies = nullptr;
  CacheState* state = nullptr;
  /// The byte offset of the first element in the target. The first line starts there.
  std::uint64_t offset = 0;
  std::uint64_t value_count = 0;
  std::uint32_t value_bytes = 0;
  /// The base-2 logarithm of the number of elements in a line.
  std::uint32_t line_shift = 0;
  /// The index of the last shard. It is one less than a power of two, and so serves as a mask.
  std::uint32_t last_tally = 0;
};

/// Everything that a miss needs. A miss reads it from here, so that the kernel's own copy of the
/// layout can stay in registers.
struct CacheState {
  CacheLayout layout;
  RingSet rings;
  alignas(128) CacheMisuse misuse{};
  alignas(128) CacheHands hands{};
};

}  // namespace sluice::detail
