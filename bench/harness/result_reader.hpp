#pragma once

#include <string>
#include <vector>

#include "harness/row.hpp"

namespace sluice::bench {

/// The rows of several runs. Each run's targets are numbered on from those of the run before.
struct SavedRuns {
  /// Adds a result file. Throws `invalid_argument` for anything else.
  void add(const std::string& file);

  Results results;
  /// By number.
  std::vector<std::string> target_names;
};

}  // namespace sluice::bench
