#pragma once

#include <vector>

#include "cli/commands.hpp"
#include "harness/bench_target.hpp"

namespace sluice::bench {

[[nodiscard]] std::vector<std::string> target_names(const BenchArguments& arguments,
                                                    const Ranks& ranks);

/// Opens this rank's targets: one per name, or a single one that stripes them all. Every rank must
/// call it.
[[nodiscard]] std::vector<BenchTarget> open_targets(const BenchArguments& arguments,
                                                    const std::vector<Suite>& suites, Ranks& ranks);

}  // namespace sluice::bench
