#pragma once

#include <string>

#include "harness/machine.hpp"
#include "harness/row.hpp"

namespace sluice::bench {

struct ResultStyle {
  /// ns, us, ms or s.
  std::string time_unit = "ns";
  /// Leaves out the single repetitions of a row that has statistics.
  bool aggregates_only = false;
  /// The user's own additions to the context, under their own keys.
  Facts extra_context;
};

/// Result schema 1: Google Benchmark's JSON, with Sluice's keys added.
[[nodiscard]] std::string result_json(const Results& results, const Facts& facts,
                                      const ResultStyle& style);

}  // namespace sluice::bench
