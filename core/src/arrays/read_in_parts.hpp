#pragma once

#include <functional>

#include "formats/open_file.hpp"

namespace sluice::detail {

/// Reads an array of any size through one buffer of bounded size, in row-major order. Calls `take`
/// with each part and the part's byte offset in the array.
Receipt read_in_parts(const StoredArray& array, Space space, Path path,
                      const std::function<void(ConstSpan memory, std::uint64_t offset)>& take);

/// Verifies the checksums of an array by reading each of its boxes, in parts of bounded size.
void verify_boxes(const StoredArray& array);

/// Reads or decodes everything that is stored of an array. Regions that were never written are
/// skipped.
void verify_array(const StoredArray& array, const Progress& progress);

}  // namespace sluice::detail
