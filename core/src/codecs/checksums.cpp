#include "codecs/checksums.hpp"

#include <fmt/core.h>

#include <bit>
#include <charconv>
#include <cstring>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace sluice::detail {

std::uint64_t checksum_by_avx2(const void* bytes, std::size_t size, std::uint64_t seed);
std::uint64_t checksum_by_avx512(const void* bytes, std::size_t size, std::uint64_t seed);

std::uint64_t checksum(const void* bytes, std::size_t size, std::uint64_t seed) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) return checksum_by_avx512(bytes, size, seed);
  if (__builtin_cpu_supports("avx2")) return checksum_by_avx2(bytes, size, seed);
#endif
  return XXH3_64bits_withSeed(bytes, size, seed);
}

kernels::Secret checksum_secret() { return std::bit_cast<kernels::Secret>(XXH3_kSecret); }

Blocks::Blocks(const Index& box, std::size_t element_bytes, std::size_t max_bytes) {
  std::uint64_t room = max_bytes / element_bytes;
  for (unsigned axis = max_rank; axis-- > 0;) {
    extents[axis] = std::max<std::uint64_t>(std::min(box[axis], room), 1);
    room = extents[axis] == box[axis] ? room / extents[axis] : 0;
    along[axis] = divide_up(box[axis], extents[axis]);
  }
}

std::uint64_t Blocks::number_at(const Index& index) const {
  std::uint64_t number = 0;
  for (unsigned axis = 0; axis < max_rank; ++axis) {
    if (along[axis] > 1) number = number * along[axis] + index[axis] / extents[axis];
  }
  return number;
}

std::string ChecksumTable::encode(std::span<const std::uint64_t> checksums) const {
  if (!is_text) return {reinterpret_cast<const char*>(checksums.data()), checksums.size_bytes()};
  std::string text;
  for (const std::uint64_t one : checksums) text += fmt::format("{:016x}", one);
  return text;
}

std::vector<std::uint64_t> ChecksumTable::decode(std::string_view stored) const {
  const std::size_t each = range_of({0, 1}).size;
  std::vector<std::uint64_t> checksums(stored.size() / each);
  const char* next = stored.data();
  for (std::uint64_t& one : checksums) {
    is_text ? (void)std::from_chars(next, next + each, one, 16)
            : (void)std::memcpy(&one, next, each);
    next += each;
  }
  return checksums;
}

}  // namespace sluice::detail
