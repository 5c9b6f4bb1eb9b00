#pragma once

#include <string>
#include <vector>

#include "harness/table.hpp"

namespace sluice::bench {

/// The rows of several runs. Each run's targets are numbered on from those of the run before.
struct SavedRuns {
  /// Adds a result file. Throws `invalid_argument` for anything else.
  /// `run` is what the table calls it, or empty if it is the only one.
  void add(const std::string& file, const std::string& run);

  Results results;
  /// By number.
  std::vector<TargetOfRun> targets;
};

}  // namespace sluice::bench
