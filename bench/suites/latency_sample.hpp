#pragma once

#include <chrono>
#include <random>
#include <span>
#include <vector>

#include "harness/row.hpp"
#include "harness/statistics.hpp"

namespace sluice::bench {

/// The latencies of a repetition's requests, or a uniform sample of a million of them.
class LatencySample {
 public:
  using Clock = std::chrono::steady_clock;

  void add(std::span<const Clock::duration> latencies) {
    constexpr std::size_t most_kept = std::size_t{1} << 20;
    for (const Clock::duration latency : latencies) {
      const double value = std::chrono::duration<double, std::micro>(latency).count();
      if (++seen_ <= most_kept) {
        microseconds_.push_back(value);
      } else if (const std::uint64_t place = random_() % seen_; place < most_kept) {
        microseconds_[place] = value;
      }
    }
  }

  /// Adds the percentiles to `figures`, and clears the sample.
  void move_into(Figures& figures) {
    figures["p50_us"] = percentile(microseconds_, 0.5);
    figures["p99_us"] = percentile(microseconds_, 0.99);
    figures["p999_us"] = percentile(microseconds_, 0.999);
    microseconds_.clear();
    seen_ = 0;
  }

 private:
  std::vector<double> microseconds_;
  std::uint64_t seen_ = 0;
  std::mt19937_64 random_;
};

}  // namespace sluice::bench
