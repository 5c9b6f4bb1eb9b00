#include "checkpoint/flow_field.hpp"

#include <cmath>
#include <numbers>
#include <random>

namespace sluice::bench {

FlowField::FlowField(std::uint64_t side, std::uint64_t seed) : side_(side) {
  // A solver's viscosity damps the waves that are only a few cells long.
  constexpr double longest_wave = 256;
  constexpr double shortest_wave = 6;
  std::mt19937_64 random(seed);
  std::uniform_real_distribution<double> phases(0, 2 * std::numbers::pi);
  for (auto& profile : profiles_) {
    profile.resize(side);
    for (std::size_t term = 0; term < terms; ++term) {
      for (int number = 1; longest_wave / number >= shortest_wave; ++number) {
        const double phase = phases(random);
        const double step = 2 * std::numbers::pi * number / (longest_wave + phases(random));
        const double amplitude =
            std::pow(number, -5.0 / 6) * std::exp(-number * shortest_wave / 100);
        for (std::uint64_t index = 0; index < side; ++index)
          profile[index][term] += amplitude * std::sin(step * static_cast<double>(index) + phase);
      }
    }
  }
}

double FlowField::at(std::uint64_t x, std::uint64_t y, std::uint64_t z) const {
  double sum = 0;
  for (std::size_t term = 0; term < terms; ++term)
    sum += profiles_[0][x][term] * profiles_[1][y][term] * profiles_[2][z][term];
  return sum;
}

Content FlowField::content(bool is_rounded) const {
  return content_of_values<double>([field = *this, is_rounded](std::uint64_t number) {
    const std::uint64_t row = number / field.side_;
    const double value = field.at(row / field.side_, row % field.side_, number % field.side_);
    return is_rounded ? with_10_bits(value) : value;
  });
}

double with_10_bits(double value) {
  // Adding `shifter` moves the sum's last bit to the 10th mantissa bit of `value`, so the addition
  // does the rounding.
  const double shifter = std::ldexp(1.5, value == 0 ? 0 : std::ilogb(value) + 42);
  return value + shifter - shifter;
}

}  // namespace sluice::bench
