#pragma once

#include <cstddef>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace sluice::detail {

inline constexpr std::size_t cache_line = 64;

/// Whether the CPU has `cldemote`, as Intel's server CPUs do from Sapphire Rapids on. Without it,
/// `demote_cache_lines` does nothing.
inline const bool can_demote_cache_lines = [] {
#if defined(__x86_64__)
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_CLDEMOTE) != 0;
#else
  return false;
#endif
}();

/// Hints that these bytes should move from this core's private caches to the shared cache.
inline void demote_cache_lines([[maybe_unused]] const std::byte* memory,
                               [[maybe_unused]] std::size_t size) {
#if defined(__x86_64__)
  for (std::size_t at = 0; at < size; at += 64) asm volatile("cldemote %0" : : "m"(memory[at]));
#endif
}

inline void prefetch_bytes(const std::byte* memory, std::size_t size) {
  for (std::size_t at = 0; at < size; at += cache_line) __builtin_prefetch(memory + at, 0, 2);
}

/// The prefetch distance, in ranges, when scattered ranges are copied.
inline constexpr unsigned ranges_ahead = 8;

/// How many bytes of a range to prefetch in software before the hardware prefetcher takes over.
inline constexpr std::size_t range_start_bytes = 512;

}  // namespace sluice::detail
