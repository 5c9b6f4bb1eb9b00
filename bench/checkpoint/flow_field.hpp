#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

#include "harness/inspector.hpp"

namespace sluice::bench {

/// A cube of doubles that compresses as a turbulent velocity does. It is a sum of products of one
/// profile for each axis, and each profile has waves of all lengths, with Kolmogorov's spectrum.
class FlowField {
 public:
  FlowField(std::uint64_t side, std::uint64_t seed);

  [[nodiscard]] double at(std::uint64_t x, std::uint64_t y, std::uint64_t z) const;
  /// All of it, row-major. With `is_rounded`, each value has 10 bits of mantissa.
  [[nodiscard]] Content content(bool is_rounded) const;

 private:
  static constexpr std::size_t terms = 6;

  std::uint64_t side_;
  /// By the axis, the index and the term.
  std::array<std::vector<std::array<double, terms>>, 3> profiles_;
};

/// To nearest, ties to even. It shares no code with the library's `keep_bits`.
[[nodiscard]] double with_10_bits(double value);

/// A `Content` of equal values. `value_at` gets their numbers.
template <class Value, class ValueAt>
Content content_of_values(ValueAt value_at) {
  return [value_at](Extent piece, std::byte* out) {
    for (std::uint64_t done = 0; done < piece.size; done += sizeof(Value)) {
      const auto value = static_cast<Value>(value_at((piece.offset + done) / sizeof(Value)));
      std::memcpy(out + done, &value, sizeof value);
    }
  };
}

}  // namespace sluice::bench
