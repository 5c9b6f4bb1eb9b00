#pragma once

#include <functional>

#include <sluice/array_file.hpp>

namespace sluice::detail {

/// Passes an array of any size through one buffer of bounded size, row-major. `take` gets each
/// part, and how many bytes came before it.
Receipt relay_array(const StoredArray& array, Space space, Path path,
                    const std::function<void(ConstSpan memory, std::uint64_t offset)>& take);

}  // namespace sluice::detail
