#pragma once

#include "formats/file_layout.hpp"

namespace sluice::detail::hdf5 {

/// Chooses the datasets that hold an array's boxes. The number of datasets does not grow with the
/// number of boxes. If there is one box, or each box consists of whole chunks, the array is one
/// ordinary dataset. Otherwise it is a virtual dataset, whose sources are numbered by the counter
/// `named`.
void plan_datasets(PlannedArray& array, const Writers& writers, std::uint64_t& named);

/// Assigns the boxes of a contiguous source their offsets and origins, given the source's `offset`.
void place_in_source(PlannedArray& array, PlannedDataset& source, const Writers& writers,
                     std::uint64_t offset);

/// The mappings of a virtual dataset to one source: each box, with its origin in the source.
/// Adjacent boxes are merged, since libhdf5 uses about 20 KB of memory per mapping.
[[nodiscard]] std::vector<std::pair<IndexBox, Index>> mappings_of(const PlannedArray& array,
                                                                  const PlannedDataset& source);

}  // namespace sluice::detail::hdf5
