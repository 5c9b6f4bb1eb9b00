#pragma once

#include "execute/execution.hpp"

namespace sluice::detail {

/// Moves a whole transfer, with the checks that every plan needs. Another program may change a file
/// at any moment, and a read must then either return bytes that the file has really held, or fail.
/// The caller must still `settle` the execution.
Receipt checked_move(Execution& execution);

}  // namespace sluice::detail
