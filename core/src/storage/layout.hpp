#pragma once

#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <limits>

#include "base/sizes.hpp"

namespace sluice::detail {

/// How a storage's bytes are distributed over its drives. Stripe k is stored on drive k modulo
/// `drives`, and each drive stores its stripes contiguously. The storage is the range `slice` of
/// the striped whole.
struct Layout {
  static constexpr std::uint64_t endless = std::numeric_limits<off_t>::max();

  std::size_t drives = 1;
  /// The stripe size, which is ignored if there is only one drive.
  std::uint64_t stripe = endless;
  Extent slice{0, endless};

  struct Place {
    std::size_t drive;
    Extent range;
  };

  /// Whether one drive has every byte at its own offset.
  [[nodiscard]] bool is_plain() const { return drives == 1 && slice.size == endless; }

  [[nodiscard]] bool has_stripes_of(std::uint64_t unit) const {
    return drives == 1 || stripe % unit == 0;
  }

  /// Returns the location of the longest prefix of `range` that is contiguous on one drive.
  [[nodiscard]] Place first_place(Extent range) const {
    const std::uint64_t offset = slice.offset + range.offset;
    if (drives == 1) return {0, {offset, range.size}};
    const std::uint64_t number = offset / stripe;
    const std::uint64_t within = offset % stripe;
    return {number % drives,
            {number / drives * stripe + within, std::min(range.size, stripe - within)}};
  }

  /// Returns the part of `range` that one drive stores, as offsets on that drive.
  [[nodiscard]] Extent on_drive(Extent range, std::size_t drive) const {
    const std::uint64_t start = held_before(slice.offset + range.offset, drive);
    return {start, held_before(slice.offset + range.end(), drive) - start};
  }

  /// Returns the storage's size if `drive` has only `held` bytes and the other drives are large
  /// enough.
  [[nodiscard]] std::uint64_t end_with(std::uint64_t held, std::size_t drive) const {
    std::uint64_t end = held;
    if (drives > 1) {
      end = held > endless / drives + stripe
                ? endless
                : (held / stripe * drives + drive) * stripe + held % stripe;
    }
    return std::clamp(end, slice.offset, slice.end()) - slice.offset;
  }

 private:
  /// Returns how many bytes before `offset` of the striped whole are stored on `drive`.
  [[nodiscard]] std::uint64_t held_before(std::uint64_t offset, std::size_t drive) const {
    if (drives == 1) return offset;
    const std::uint64_t lap = stripe * drives;
    const std::uint64_t own_start = drive * stripe;
    return offset / lap * stripe + std::clamp(offset % lap, own_start, own_start + stripe) -
           own_start;
  }
};

}  // namespace sluice::detail
