#pragma once

// What the threads that use a cache share. The host lays it out, and reads it when they have ended.

#include <cstddef>
#include <cstdint>

#include <sluice/cache/line_table.hpp>
#include <sluice/kernel/ring_set.hpp>

namespace sluice::detail {

/// There are many, so that cohorts seldom count in the same one. They only count up.
struct alignas(64) CacheTally {
  std::uint64_t lookups = 0;
  std::uint64_t bytes_used = 0;
  std::uint64_t misses = 0;
  std::uint64_t prefetches = 0;
  std::uint64_t evictions = 0;
};

/// The first call that asked for something which the array does not have.
struct CacheMisuse {
  std::uint32_t status = 0;
  std::uint64_t first = 0;
  std::uint64_t count = 0;
};

struct CacheState;

/// Constant. Pointers are the kernel's.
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
  CacheTally* tallies = nullptr;
  CacheState* state = nullptr;
  /// Of the first value in the storage, where the first line starts.
  std::uint64_t offset = 0;
  std::uint64_t value_count = 0;
  std::uint32_t value_bytes = 0;
  /// A line has this power of two of values.
  std::uint32_t line_shift = 0;
  /// One less than a power of two.
  std::uint32_t last_tally = 0;
};

/// A miss finds all that it needs here, so a kernel's own copy of the layout stays in registers.
struct CacheState {
  CacheLayout layout;
  RingSet rings;
  alignas(128) CacheMisuse misuse{};
  alignas(128) CacheHands hands{};
};

}  // namespace sluice::detail
