#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/index_box.hpp"
#include "base/sizes.hpp"
#include "kernels/block_checksums.hpp"

namespace sluice::detail {

/// XXH3 with 64 bits.
[[nodiscard]] std::uint64_t checksum(const void* bytes, std::size_t size, std::uint64_t seed = 0);
[[nodiscard]] kernels::Secret checksum_secret();

/// How a stored box is cut for its checksums. A block takes whole axes from the last one on, and
/// as much of the next as fits. So it lies back to back in the file, and is a box itself, which
/// lets a reader of any layout take whole blocks. They are numbered in the file's order.
struct Blocks {
  Blocks(const Index& box, std::size_t element_bytes, std::size_t most_bytes);

  [[nodiscard]] std::uint64_t number_at(const Index& index) const;
  [[nodiscard]] std::uint64_t count() const { return product(along); }

  Index extents = all_ones;
  /// How many there are along each axis.
  Index along{};
};

/// Where a file has the checksums of a box's blocks. Each is seeded with its block's number.
struct ChecksumTable {
  std::uint64_t offset = 0;
  std::size_t block_bytes = 0;
  /// Sixteen hexadecimal digits each, and not eight bytes.
  bool is_text = false;

  [[nodiscard]] Extent range_of(Extent numbers) const {
    const std::size_t each = is_text ? 16 : 8;
    return {offset + numbers.offset * each, numbers.size * each};
  }
  [[nodiscard]] std::string encode(std::span<const std::uint64_t> checksums) const;
  /// Damaged text gives wrong checksums, as damaged bytes do.
  [[nodiscard]] std::vector<std::uint64_t> decode(std::string_view stored) const;
};

}  // namespace sluice::detail
