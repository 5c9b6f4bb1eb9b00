#pragma once

#include "plan/facts.hpp"
#include "plan/plan.hpp"
#include "plan/transfer.hpp"

namespace sluice::detail {

/// Sets the threads, depth, piece size and kind of stores of a step whose executor, access method
/// and part are already chosen. Values from the options override the defaults. The piece size is
/// rounded up to a multiple of `unit`.
void tune(Step& step, const Transfer& transfer, Facts& facts, std::size_t unit);

}  // namespace sluice::detail
