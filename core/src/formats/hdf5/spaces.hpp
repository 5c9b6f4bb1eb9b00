#pragma once

#include <vector>

#include "formats/cells.hpp"
#include "formats/hdf5/library.hpp"

namespace sluice::detail::hdf5 {

/// The last `rank` of an index.
[[nodiscard]] inline std::vector<hsize_t> last_of(const Index& index, std::size_t rank) {
  return {index.end() - static_cast<std::ptrdiff_t>(rank), index.end()};
}

[[nodiscard]] inline Index padded_index(const std::vector<hsize_t>& values, std::uint64_t filler) {
  return padded(std::vector<std::uint64_t>(values.begin(), values.end()), filler);
}

[[nodiscard]] inline Id space_with(const Index& extents, std::size_t rank) {
  return Id(rank == 0
                ? H5Screate(H5S_SCALAR)
                : H5Screate_simple(static_cast<int>(rank), last_of(extents, rank).data(), nullptr));
}

inline void select_cells(hid_t space, const Cells& cells, std::size_t rank) {
  if (rank == 0) return;
  ok(H5Sselect_hyperslab(space, H5S_SELECT_SET, last_of(cells.start, rank).data(), nullptr,
                         last_of(all_ones, rank).data(), last_of(cells.extents, rank).data()));
}

}  // namespace sluice::detail::hdf5
