#pragma once

#include <string>
#include <vector>

#include "harness/row.hpp"
#include "ranks/ranks.hpp"

// What the ranks agree on before they measure. Every rank must call `place_among` and
// `agree_on_rows`.
namespace sluice::bench {

/// A rank's index within a group of ranks, and the size of the group.
struct Place {
  unsigned index = 0;
  unsigned count = 1;
};

/// This rank's place among the ranks that pass the same `key`.
[[nodiscard]] Place place_among(Ranks& ranks, const std::string& key);

[[nodiscard]] std::string host_name();
/// Replaces %r in `pattern` with the rank, and %h with the hostname.
[[nodiscard]] std::string name_for_rank(const std::string& pattern, int rank);

/// Keeps the rows that every rank can run. The other rows move to `unavailable`, each with the
/// reason of one rank.
void agree_on_rows(Ranks& ranks, std::vector<Row>& rows, std::vector<Omission>& unavailable);

}  // namespace sluice::bench
