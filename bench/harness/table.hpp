#pragma once

#include <string>
#include <vector>

#include "harness/row.hpp"

namespace sluice::bench {

/// Which path to use here: for each space and cache state the paths, fastest first, and then
/// what failed, and what was unavailable and why.
/// Where rows ran. The targets of several runs are numbered on from one run to the next.
struct TargetOfRun {
  std::string name;
  /// Within its run.
  std::uint64_t number = 0;
  /// Empty if there is only one run.
  std::string run{};
};

[[nodiscard]] std::vector<TargetOfRun> targets_of_one_run(const std::vector<std::string>& names);

[[nodiscard]] std::string result_table(const Results& results,
                                       const std::vector<TargetOfRun>& targets);

}  // namespace sluice::bench
