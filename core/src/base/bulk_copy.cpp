#include "base/bulk_copy.hpp"

#include <algorithm>
#include <cstring>

#include "base/cpu_cache.hpp"
#include "base/sizes.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace sluice::detail {
namespace {

constexpr std::size_t page = 4 * kib;

/// Calls `copy_lines` on whole cache lines of the destination, and `memcpy` on the rest.
template <class CopyLines>
void copy_around_lines(std::byte* to, const std::byte* from, std::size_t size,
                       const CopyLines& copy_lines) {
  const auto head = std::min(size, static_cast<std::size_t>(align_up(to, cache_line) - to));
  const std::size_t end = head + round_down(size - head, cache_line);
  std::memcpy(to, from, head);
  copy_lines(to + head, from + head, end - head);
  std::memcpy(to + end, from + end, size - end);
}

void prefetch_lines(std::byte* to, const std::byte* from, std::size_t size) {
  for (std::size_t at = 0; at < size; at += cache_line) {
    // Do not prefetch past the end: the destination's next page may belong to another thread.
    if (at + page < size) {
      __builtin_prefetch(from + at + page, 0, 2);
      __builtin_prefetch(to + at + page, 0, 2);
    }
    std::memcpy(to + at, from + at, cache_line);
  }
}

#if defined(__x86_64__)
#define SLUICE_STREAMING [[gnu::target("avx2")]]

bool can_stream() { return __builtin_cpu_supports("avx2"); }
void await_streamed_stores() { _mm_sfence(); }

SLUICE_STREAMING void stream_line(std::byte* to, const std::byte* from) {
  const auto* halves = reinterpret_cast<const __m256i*>(from);
  const __m256i low = _mm256_loadu_si256(halves);
  const __m256i high = _mm256_loadu_si256(halves + 1);
  _mm256_stream_si256(reinterpret_cast<__m256i*>(to), low);
  _mm256_stream_si256(reinterpret_cast<__m256i*>(to) + 1, high);
}
#elif defined(__aarch64__)
#define SLUICE_STREAMING

/// Every AArch64 CPU has NEON.
bool can_stream() { return true; }
void await_streamed_stores() { asm volatile("dmb oshst" ::: "memory"); }

void stream_line(std::byte* to, const std::byte* from) {
  const uint8x16x4_t line = vld1q_u8_x4(reinterpret_cast<const std::uint8_t*>(from));
  asm volatile("stnp %q1, %q2, [%0]\n\tstnp %q3, %q4, [%0, 32]"
               :
               : "r"(to), "w"(line.val[0]), "w"(line.val[1]), "w"(line.val[2]), "w"(line.val[3])
               : "memory");
}
#endif

#ifdef SLUICE_STREAMING
/// Copies two cache lines from each of four pages in turn, and prefetches the next four pages.
SLUICE_STREAMING void stream_lines(std::byte* to, const std::byte* from, std::size_t size) {
  constexpr std::size_t group = 4 * page;
  std::size_t done = 0;
  for (; done + group <= size; done += group) {
    for (std::size_t column = done; column < done + page; column += 2 * cache_line) {
      for (std::size_t pair = column; pair < column + group; pair += page) {
        for (const std::size_t at : {pair, pair + cache_line}) {
          __builtin_prefetch(from + at + group, 0, 2);
          stream_line(to + at, from + at);
        }
      }
    }
  }
  for (; done < size; done += cache_line) stream_line(to + done, from + done);
  await_streamed_stores();
}
#endif

}  // namespace

void prefetching_copy(std::byte* to, const std::byte* from, std::size_t size) {
  copy_around_lines(to, from, size, prefetch_lines);
}

void streaming_copy(std::byte* to, const std::byte* from, std::size_t size) {
#ifdef SLUICE_STREAMING
  if (can_stream()) return copy_around_lines(to, from, size, stream_lines);
#endif
  prefetching_copy(to, from, size);
}

}  // namespace sluice::detail
