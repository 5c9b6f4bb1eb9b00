#pragma once

#include "writers/local_part.hpp"

namespace sluice::detail {

/// On rank 0, merges the boxes of all ranks into one array with its global shape. `messages` holds
/// each rank's description of its part. Throws unless the boxes cover every value exactly once.
/// Updates `faces` to the axes on which the boxes share faces.
[[nodiscard]] PlannedArray merge_boxes(const LocalArray& array, std::vector<WordReader> messages,
                                       FaceAxes& faces);

}  // namespace sluice::detail
