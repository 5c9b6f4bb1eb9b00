#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>

#include "harness/scramble.hpp"

namespace sluice::bench {

/// How requests are distributed over the places (request-sized blocks) of a target.
struct Distribution {
  enum class Kind { uniform, zipf, sequential };

  /// Takes "uniform", "sequential" and "zipf:S".
  [[nodiscard]] static Distribution parse(std::string_view text);
  [[nodiscard]] std::string text() const;
  bool operator==(const Distribution&) const = default;

  Kind kind = Kind::uniform;
  /// For `zipf`: the k-th most popular place is drawn with a probability proportional to
  /// k^-exponent.
  double exponent = 0;
};

/// Maps a request's number to its place. It is a pure function, so kernels can call it too.
class Draw {
 public:
  /// `sequential` starts at place `seed % places`.
  Draw(Distribution distribution, std::uint64_t places, std::uint64_t seed);

  SLUICE_FUNCTION std::uint64_t operator()(std::uint64_t request) const {
    if (distribution_.kind == Distribution::Kind::sequential) return (seed_ + request) % places_;
    const std::uint64_t state = scramble(scramble(seed_) + request);
    if (distribution_.kind == Distribution::Kind::uniform) return state % places_;
    return static_cast<std::uint64_t>(static_cast<__uint128_t>(draw_rank(state)) * spread_ %
                                      places_);
  }

 private:
  SLUICE_FUNCTION static double next_fraction(std::uint64_t& state) {
    return static_cast<double>(scramble(state += 0x9e3779b97f4a7c15) >> 11) * 0x1p-53;
  }

  /// The integral of x^-exponent from 1 to exp(logarithm).
  SLUICE_FUNCTION double area(double logarithm) const {
    const double power = 1 - distribution_.exponent;
    return power == 0 ? logarithm : expm1(power * logarithm) / power;
  }

  /// Draws a popularity rank by rejection sampling. A random point under x^-exponent falls between
  /// k and k + 1 a little less often than Zipf's law requires for k. The shortfall is largest for k
  /// = 1, so rejecting some draws of the other ranks corrects it.
  SLUICE_FUNCTION std::uint64_t draw_rank(std::uint64_t state) const {
    const auto places = static_cast<double>(places_);
    const double power = 1 - distribution_.exponent;
    for (;;) {
      const double share = next_fraction(state) * area(log(places + 1));
      const double k = floor(exp(power == 0 ? share : log1p(power * share) / power));
      if (k <= places && next_fraction(state) * k * area(log1p(1 / k)) < area(log(2.0)))
        return static_cast<std::uint64_t>(k) - 1;
    }
  }

  Distribution distribution_;
  std::uint64_t places_;
  std::uint64_t seed_;
  /// A multiplier that scatters the popular places over the target. It is coprime to `places_`.
  std::uint64_t spread_;
};

}  // namespace sluice::bench
