#pragma once

#include <string>
#include <vector>

#include "harness/table.hpp"

namespace sluice::bench {

/// The rows of several runs. Target numbers continue from one run to the next.
struct SavedRuns {
  /// Adds a result file. Throws `invalid_argument` for any other file. `run` is the run's name in
  /// the table, or empty if there is only one run.
  void add(const std::string& file, const std::string& run);

  Results results;
  /// Indexed by target number.
  std::vector<TargetOfRun> targets;
};

}  // namespace sluice::bench
