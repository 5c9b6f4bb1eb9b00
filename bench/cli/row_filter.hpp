#pragma once

#include <string>
#include <vector>

#include "harness/row.hpp"

namespace sluice::bench {

/// Keeps the rows that `--benchmark_filter` selects. The filter works like Google Benchmark's, but
/// on the names in the result file. Throws `invalid_argument` for a malformed or too costly filter.
void apply_filter(const std::string& filter, std::vector<Row>& rows);

}  // namespace sluice::bench
