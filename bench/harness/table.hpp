#pragma once

#include <string>
#include <vector>

#include "harness/row.hpp"

namespace sluice::bench {

/// A target on which rows ran. With several runs, target numbers continue from one run to the next.
struct TargetOfRun {
  std::string name;
  /// The target's number within its own run.
  std::uint64_t number = 0;
  /// The name of the run; empty if there is only one.
  std::string run{};
};

[[nodiscard]] std::vector<TargetOfRun> targets_of_one_run(const std::vector<std::string>& names);

/// The results as text: for each space and cache state the paths, fastest first, then the rows that
/// failed, and then the unavailable rows with their reasons.
[[nodiscard]] std::string result_table(const Results& results,
                                       const std::vector<TargetOfRun>& targets);

}  // namespace sluice::bench
