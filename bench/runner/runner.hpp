#pragma once

#include <vector>

#include "harness/row.hpp"

namespace sluice::bench {

struct Schedule {
  /// Timed seconds for one repetition of one row.
  double duration = 0.5;
  double warm_up = 0;
  unsigned repetitions = 1;
  /// Shuffles the repetitions within each group of rows, so that drift affects all rows equally.
  bool interleave = false;
  /// If set, the rows are repeated in turn until each median is known to within this percentage.
  std::optional<double> precision{};
  /// The most seconds that a row may spend on repetitions for `precision`, including its checks.
  double precision_limit = 20;
  std::optional<Route> required_route{};
  /// Called after each group of rows, with the results so far.
  std::function<void(const Results&)> on_progress{};
  /// Called when a row fails because a timed pass gave wrong bytes, or took a wrong route.
  std::function<void()> on_failed_check{};
};

/// Makes Google Benchmark read its CPU information, which it does once. It exits if it cannot open
/// the files, so call this early, while file descriptors are available.
void read_cpu_facts();

/// Measures the rows under Google Benchmark, and reports progress on standard error. After an
/// interrupt, or a failure on one of several ranks, it returns the rows that have finished. Every
/// rank must call it, and it returns only on rank 0.
[[nodiscard]] Results measure(std::vector<Row> rows, const Schedule& schedule);

}  // namespace sluice::bench
