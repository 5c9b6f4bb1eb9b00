// On x86-64 this file alone is compiled for AVX2, which makes the checksum twice as fast.

#include <cstddef>
#include <cstdint>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace sluice::detail {

std::uint64_t checksum_by_avx2(const void* bytes, std::size_t size, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes, size, seed);
}

}  // namespace sluice::detail
