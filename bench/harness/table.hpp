#pragma once

#include <string>
#include <vector>

#include "harness/row.hpp"

namespace sluice::bench {

/// Which path to use here: for each space and cache state the paths, fastest first, and then
/// what failed, and what was unavailable and why.
[[nodiscard]] std::string result_table(const Results& results,
                                       const std::vector<std::string>& target_names);

}  // namespace sluice::bench
