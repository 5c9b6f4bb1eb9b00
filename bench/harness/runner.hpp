#pragma once

#include <vector>

#include "harness/row.hpp"

namespace sluice::bench {

struct Schedule {
  /// Timed seconds for one repetition of one row.
  double duration = 0.5;
  double warm_up = 0;
  unsigned repetitions = 1;
  /// Shuffles the repetitions within each group of rows, so that drift hits all of them alike.
  bool interleave = false;
};

/// Measures the rows under Google Benchmark, and reports progress on standard error.
/// After an interrupt it returns what has finished.
[[nodiscard]] Results measure(std::vector<Row> rows, const Schedule& schedule);

}  // namespace sluice::bench
