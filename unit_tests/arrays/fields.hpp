#pragma once

#include <cmath>
#include <cstring>

#include "support/rng.hpp"
#include "support/spaces.hpp"

namespace sluice::test {

/// Float32 values that compress like a simulation's field.
inline Bytes smooth_field(std::size_t count, unsigned seed = 0) {
  Bytes bytes(count * sizeof(float), '\0');
  for (std::size_t number = 0; number < count; ++number) {
    const auto place = static_cast<double>(number);
    const auto value = static_cast<float>(
        std::round(300 * std::sin(place / 37 + seed) + 200 * std::sin(place / 1013)) / 64);
    std::memcpy(&bytes[number * sizeof value], &value, sizeof value);
  }
  return bytes;
}

/// Values whose byte planes contain every kind of run that the encoder treats specially.
inline Bytes mixed_planes(Rng& rng, std::size_t count, std::size_t width, std::size_t row) {
  Bytes bytes(count * width, '\0');
  for (std::size_t plane = 0; plane < width; ++plane) {
    const auto back = [&](std::size_t at, std::size_t distance) -> std::uint64_t {
      return distance <= at ? bytes[(at - distance) * width + plane] : rng.any();
    };
    for (std::size_t at = 0; at < count;) {
      const std::size_t end = std::min(count, at + 1 + rng.below(rng.one_in(2) ? 2 * count : 600));
      const std::uint64_t kind = rng.below(7);
      const std::uint64_t scale = 1 + rng.below(rng.one_in(2) ? 8 : 300);
      for (; at < end; ++at) {
        const std::uint64_t any = rng.any();
        const bool keeps = any / 256 % scale > 0;
        const std::uint64_t value = kind == 0   ? any
                                    : kind == 1 ? scale
                                    : kind == 2 ? (keeps ? back(at, 1) : any)
                                    : kind == 3 ? (keeps ? back(at, row) : any)
                                    : kind == 4 ? back(at, 1) + any % 3
                                    : kind == 5 ? back(at, scale)
                                                // The distribution is so skewed that a Huffman code
                                                // would exceed the maximum length.
                                                : static_cast<std::uint64_t>(std::countr_zero(any));
        bytes[at * width + plane] = static_cast<char>(value);
      }
    }
  }
  return bytes;
}

}  // namespace sluice::test
