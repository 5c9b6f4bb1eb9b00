#pragma once

#include <string_view>

#include "plan/facts.hpp"
#include "plan/plan.hpp"
#include "plan/transfer.hpp"

// The planner is the only code that chooses routes. It moves no data and has no state: the same
// transfer and the same facts give the same plan.
namespace sluice::detail {

/// Whether `require_path` would pass whatever the facts are.
[[nodiscard]] inline bool is_always_possible(const Options& options) {
  return (options.path == Path::automatic || options.path == Path::staged) &&
         options.page_cache != PageCache::bypass;
}

/// Throws `unavailable` if the path in the options cannot serve this kind of transfer.
void require_path(const Transfer& transfer, Facts& facts);

/// Plans `part`, which must not be empty. The transfer must have passed `require_path`.
[[nodiscard]] Plan make_plan(const Transfer& transfer, Extent part, Facts& facts,
                             const RuledOut& ruled_out = {});

/// Records that an optional step has thrown `unavailable`, so that the next plan avoids its method.
void rule_out(const Step& step, const DriveTraits& drive, RuledOut& ruled_out);

[[noreturn]] void fail_as_no_file(std::string_view what);

}  // namespace sluice::detail
