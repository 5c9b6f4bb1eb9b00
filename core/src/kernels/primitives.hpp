#pragma once

// The headers of this folder compile for the host, CUDA and HIP, and include nothing from outside
// the folder: NVRTC, which compiles them for the Python wheel, has no standard library, and AMD's
// code objects link no device library.
//
// A kernel is a function that takes a team (a thread block). `team.each(work)` calls `work` with
// each thread's index, and ends with a barrier. Between two such calls, threads keep state only in
// shared memory. So a CPU can run the threads one after another, and no warp width is assumed.
// `team.for_each(count, work)` and `team.move_each(count, get, put)` instead distribute the indices
// below `count` over the threads.

#ifndef SLUICE_PORTABLE
#define SLUICE_PORTABLE inline
#define SLUICE_UNROLLED
#endif

namespace sluice::detail::kernels {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long;
static_assert(sizeof(u64) == 8);

inline constexpr u32 team_size = 256;

template <class Element, u32 count>
struct Array {
  SLUICE_PORTABLE Element& operator[](u32 index) { return elements[index]; }
  SLUICE_PORTABLE const Element& operator[](u32 index) const { return elements[index]; }

  Element elements[count];  // NOLINT(modernize-avoid-c-arrays): there is no std::array here
};

SLUICE_PORTABLE u64 min64(u64 one, u64 other) { return one < other ? one : other; }
SLUICE_PORTABLE u32 min32(u32 one, u32 other) { return one < other ? one : other; }
SLUICE_PORTABLE u64 bit(u32 number) { return u64{1} << number; }
SLUICE_PORTABLE u64 low_bits(u32 count) { return count < 64 ? bit(count) - 1 : ~u64{0}; }

SLUICE_PORTABLE bool is_aligned(const void* address, u32 unit) {
  return (reinterpret_cast<u64>(address) & (unit - 1)) == 0;
}

/// Loads a little-endian number of 1, 2, 4 or 8 bytes. Unaligned numbers are loaded bytewise,
/// because a GPU faults on an unaligned load.
SLUICE_PORTABLE u64 load(const u8* from, u32 bytes) {
  if (is_aligned(from, bytes)) {
    if (bytes == 8) return *reinterpret_cast<const u64*>(from);
    if (bytes == 4) return *reinterpret_cast<const u32*>(from);
    if (bytes == 2) return *reinterpret_cast<const u16*>(from);
  }
  u64 value = 0;
  for (u32 byte = 0; byte < bytes; ++byte) value |= u64{from[byte]} << 8 * byte;
  return value;
}

SLUICE_PORTABLE void store(u8* to, u32 bytes, u64 value) {
  if (is_aligned(to, bytes)) {
    if (bytes == 8) return (void)(*reinterpret_cast<u64*>(to) = value);
    if (bytes == 4) return (void)(*reinterpret_cast<u32*>(to) = static_cast<u32>(value));
    if (bytes == 2) return (void)(*reinterpret_cast<u16*>(to) = static_cast<u16>(value));
  }
  for (u32 byte = 0; byte < bytes; ++byte) to[byte] = static_cast<u8>(value >> 8 * byte);
}

SLUICE_PORTABLE u64 swap_bytes(u64 value, u32 bytes) {
  value = (value & 0x00ff00ff00ff00ff) << 8 | (value >> 8 & 0x00ff00ff00ff00ff);
  value = (value & 0x0000ffff0000ffff) << 16 | (value >> 16 & 0x0000ffff0000ffff);
  return (value << 32 | value >> 32) >> (64 - 8 * bytes);
}

// `lowest_set_bit` and `highest_set_bit` require a nonzero `word`.
#ifdef __CUDACC__
SLUICE_PORTABLE u32 lowest_set_bit(u32 word) { return __ffs(word) - 1; }
SLUICE_PORTABLE u32 highest_set_bit(u32 word) { return 31 - __clz(word); }
SLUICE_PORTABLE u32 count_set_bits(u32 word) { return __popc(word); }
#else
SLUICE_PORTABLE u32 lowest_set_bit(u32 word) { return __builtin_ctz(word); }
SLUICE_PORTABLE u32 highest_set_bit(u32 word) { return 31 - __builtin_clz(word); }
SLUICE_PORTABLE u32 count_set_bits(u32 word) { return __builtin_popcount(word); }
#endif

template <class To, class From>
SLUICE_PORTABLE To bit_cast(From from) {
#ifdef __CUDACC__
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
#else
  return __builtin_bit_cast(To, from);
#endif
}

}  // namespace sluice::detail::kernels
