#pragma once

#include "writers/own_part.hpp"

namespace sluice::detail {

/// Rank 0's `array` with its whole shape and the boxes of all ranks, each of which has `said` where
/// its values lie. Throws unless they hold every value once. It corrects `faces`.
[[nodiscard]] PlannedArray joined_boxes(const OwnArray& array, std::vector<WordReader> said,
                                        FaceAxes& faces);

}  // namespace sluice::detail
