#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/index_box.hpp"
#include "base/sizes.hpp"
#include "kernels/block_checksums.hpp"

namespace sluice::detail {

/// The 64-bit XXH3 hash.
[[nodiscard]] std::uint64_t checksum(const void* bytes, std::size_t size, std::uint64_t seed = 0);
[[nodiscard]] kernels::Secret checksum_secret();

/// The division of a stored box into checksum blocks. A block spans whole axes, starting from the
/// last, and then as much of the next axis as fits. A block is therefore both contiguous in the
/// file and a box, so a reader with any layout can read whole blocks. Blocks are numbered in file
/// order.
struct Blocks {
  Blocks(const Index& box, std::size_t element_bytes, std::size_t max_bytes);

  [[nodiscard]] std::uint64_t number_at(const Index& index) const;
  [[nodiscard]] std::uint64_t count() const { return product(along); }

  Index extents = all_ones;
  /// The number of blocks along each axis.
  Index along{};
};

/// The location of a box's block checksums in a file. Each checksum is seeded with its block's
/// number.
struct ChecksumTable {
  std::uint64_t offset = 0;
  std::size_t block_bytes = 0;
  /// Whether a checksum is stored as 16 hexadecimal digits instead of 8 bytes.
  bool is_text = false;

  [[nodiscard]] Extent range_of(Extent numbers) const {
    const std::size_t each = is_text ? 16 : 8;
    return {offset + numbers.offset * each, numbers.size * each};
  }
  [[nodiscard]] std::string encode(std::span<const std::uint64_t> checksums) const;
  /// Does not throw for damaged text, which just yields wrong checksums, as damaged bytes do.
  [[nodiscard]] std::vector<std::uint64_t> decode(std::string_view stored) const;
};

}  // namespace sluice::detail
