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
  /// In percent. Rows are repeated in turns until their medians are known this well,
  std::optional<double> precision{};
  /// or until each has taken this many more seconds, its checks included.
  double precision_limit = 20;
  std::optional<Route> required_route{};
  /// Gets what has finished, after each group of rows.
  std::function<void(const Results&)> on_progress{};
  /// Called when a row fails because a timed pass gave wrong bytes, or took a wrong route.
  std::function<void()> on_failed_check{};
};

/// Google Benchmark reads its facts about the CPUs once, and ends the process if it cannot open
/// their files. Call this first, while descriptors are free.
void read_cpu_facts();

/// Measures the rows under Google Benchmark, and reports progress on standard error.
/// After an interrupt, or a failure on one of several ranks, it returns what has finished. Every
/// rank calls it, and it returns only on rank 0.
[[nodiscard]] Results measure(std::vector<Row> rows, const Schedule& schedule);

}  // namespace sluice::bench
