#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

#include "harness/inspector.hpp"

namespace sluice::bench {

/// A cube of doubles that compresses like a turbulent velocity field. The field is a sum of
/// products of three 1-D profiles, one per axis. Each profile is a sum of waves with Kolmogorov's
/// spectrum.
class FlowField {
 public:
  FlowField(std::uint64_t side, std::uint64_t seed);

  [[nodiscard]] double at(std::uint64_t x, std::uint64_t y, std::uint64_t z) const;
  /// The whole field, row-major. With `is_rounded`, each value has 10 bits of mantissa.
  [[nodiscard]] Content content(bool is_rounded) const;

 private:
  static constexpr std::size_t terms = 6;

  std::uint64_t side_;
  /// Indexed as [axis][index][term].
  std::array<std::vector<std::array<double, terms>>, 3> profiles_;
};

/// Rounds to 10 bits of mantissa, to nearest with ties to even. It shares no code with the
/// library's `keep_bits`, so it can check that.
[[nodiscard]] double with_10_bits(double value);

/// A `Content` that is an array of `Value`. `value_at(i)` returns element i.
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
