#pragma once

#include <functional>

#include "formats/open_file.hpp"

namespace sluice::detail {

/// Passes an array of any size through one buffer of bounded size, row-major. `take` gets each
/// part, and how many bytes came before it.
Receipt relay_array(const StoredArray& array, Space space, Path path,
                    const std::function<void(ConstSpan memory, std::uint64_t offset)>& take);

/// Reads each box of an array that has checksums, in parts of bounded size.
void verify_boxes(const StoredArray& array);

/// Reads or decodes all that is stored of an array, and nothing that was never written.
void verify_array(const StoredArray& array, const Progress& progress);

}  // namespace sluice::detail
