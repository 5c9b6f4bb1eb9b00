#pragma once

#include "execute/execution.hpp"

namespace sluice::detail {

/// Moves all of a transfer, with the checks that stand around it whatever its plan. Another program
/// may change a file at any moment, and a read must then give bytes that the file has held, or
/// fail. The caller still has to `settle` the execution.
Receipt checked_move(Execution& execution);

}  // namespace sluice::detail
