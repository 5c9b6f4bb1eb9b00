#pragma once

#include "formats/file_layout.hpp"

namespace sluice::detail::hdf5 {

/// Chooses the datasets that hold an array's boxes. Their number does not grow with that of the
/// boxes. It is the array's own dataset if there is one box, or if each box is whole chunks.
/// Otherwise they are the sources of a virtual dataset, and are named by counting on from `named`.
void plan_datasets(PlannedArray& array, const Writers& writers, std::uint64_t& named);

/// Gives the boxes of a contiguous source their origins, once that source has its offset.
void place_in_source(PlannedArray& array, PlannedDataset& source, const Writers& writers,
                     std::uint64_t offset);

/// The boxes of a virtual dataset in one source, each with its origin there. Neighbours are joined,
/// since libhdf5 takes some 20 KB of memory for each mapping.
[[nodiscard]] std::vector<std::pair<IndexBox, Index>> mappings_of(const PlannedArray& array,
                                                                  const PlannedDataset& source);

}  // namespace sluice::detail::hdf5
