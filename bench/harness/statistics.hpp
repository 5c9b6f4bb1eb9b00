#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

// Each function needs at least one value, and returns a finite result.
namespace sluice::bench {

/// Interpolates between the two nearest values. `share` runs from 0 to 1.
inline double percentile(std::vector<double> values, double share) {
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = values.begin() + static_cast<std::ptrdiff_t>(place);
  std::nth_element(values.begin(), below, values.end());
  const double above =
      below + 1 == values.end() ? *below : *std::min_element(below + 1, values.end());
  return std::lerp(*below, above, place - std::floor(place));
}

inline double median(const std::vector<double>& values) { return percentile(values, 0.5); }

/// The largest distance from the sample median to an end of its confidence interval, relative to
/// the sample median. The interval is distribution-free, and has 95 % confidence for six or more
/// values. For fewer values it is their range.
inline double median_noise(std::vector<double> values) {
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  // Each value falls below the true median with probability 1/2, so the tail is binomial.
  std::size_t left_out = 0;
  double log_chance = -count * std::log(2.0);
  for (double tail = std::exp(log_chance);; ++left_out) {
    const auto below = static_cast<double>(left_out);
    log_chance += std::log((count - below) / (below + 1));
    if ((tail += std::exp(log_chance)) > 0.025) break;
  }
  const double centre = median(values);
  const double reach =
      std::max(centre - values[left_out], values[values.size() - 1 - left_out] - centre);
  return centre == 0 ? 0 : reach / centre;
}

inline double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

inline double standard_deviation(const std::vector<double>& values) {
  if (values.size() < 2) return 0;
  const double centre = mean(values);
  double squares = 0;
  for (const double value : values) squares += (value - centre) * (value - centre);
  return std::sqrt(squares / static_cast<double>(values.size() - 1));
}

inline double coefficient_of_variation(const std::vector<double>& values) {
  const double centre = mean(values);
  return centre == 0 ? 0 : standard_deviation(values) / centre;
}

}  // namespace sluice::bench
