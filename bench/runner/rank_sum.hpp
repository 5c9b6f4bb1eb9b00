#pragma once

#include <string>
#include <vector>

#include "harness/row.hpp"

namespace sluice::bench {

/// Serializes one rank's measurement, for sending to rank 0.
[[nodiscard]] std::string pack(const Measurement& own);

/// Combines the ranks' measurements into one repetition. A rate is the work of all ranks divided by
/// the time of the slowest rank.
[[nodiscard]] Measurement sum_over_ranks(const std::vector<std::string>& packed);

}  // namespace sluice::bench
