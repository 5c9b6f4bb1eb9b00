#pragma once

#include "plan/facts.hpp"
#include "plan/plan.hpp"
#include "plan/transfer.hpp"

namespace sluice::detail {

/// Gives a step whose executor, reach and part are chosen its threads, depth, piece and stores:
/// those of the options, or else the usual ones. Its pieces become multiples of `unit`.
void tune(Step& step, const Transfer& transfer, Facts& facts, std::size_t unit);

}  // namespace sluice::detail
