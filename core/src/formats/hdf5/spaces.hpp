#pragma once

#include <vector>

#include "base/index_box.hpp"
#include "base/sizes.hpp"
#include "formats/hdf5/library.hpp"

namespace sluice::detail::hdf5 {

/// The last `rank` entries of an index.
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

inline void select_box(hid_t space, const IndexBox& box, std::size_t rank) {
  if (rank == 0) return;
  ok(H5Sselect_hyperslab(space, H5S_SELECT_SET, last_of(box.start, rank).data(), nullptr,
                         last_of(all_ones, rank).data(), last_of(box.extents, rank).data()));
}

[[nodiscard]] inline std::vector<hsize_t> extents_in(hid_t space) {
  std::vector<hsize_t> extents(static_cast<std::size_t>(ok(H5Sget_simple_extent_ndims(space))));
  ok(H5Sget_simple_extent_dims(space, extents.data(), nullptr));
  return extents;
}

[[nodiscard]] inline std::uint64_t selected_count(hid_t space) {
  return static_cast<std::uint64_t>(ok(H5Sget_select_npoints(space)));
}

/// The bounding box of a selection, which must not be empty or have more than `max_rank` axes.
[[nodiscard]] inline IndexBox selected_bounds(hid_t space) {
  std::vector<hsize_t> first = extents_in(space);
  std::vector<hsize_t> last(first.size());
  if (first.empty()) return {};
  ok(H5Sget_select_bounds(space, first.data(), last.data()));
  for (std::size_t axis = 0; axis < last.size(); ++axis) last[axis] += 1 - first[axis];
  return {padded_index(first, 0), padded_index(last, 1)};
}

[[nodiscard]] inline bool selects_any_of(hid_t space, const IndexBox& box, std::size_t rank) {
  Index last{};
  for (unsigned axis = 0; axis < max_rank; ++axis) last[axis] = box.end(axis) - 1;
  return rank == 0 || ok(H5Sselect_intersect_block(space, last_of(box.start, rank).data(),
                                                   last_of(last, rank).data())) > 0;
}

/// The file range of a dataset's values, if they are stored contiguously.
[[nodiscard]] inline std::optional<Extent> plain_extent(hid_t dataset) {
  H5D_space_status_t status{};
  if (H5Dget_offset(dataset) == HADDR_UNDEF) return std::nullopt;
  // In a file with a user block, the offset of an unallocated dataset looks like a valid one.
  ok(H5Dget_space_status(dataset, &status));
  if (status != H5D_SPACE_STATUS_ALLOCATED) return std::nullopt;
  return Extent{H5Dget_offset(dataset), H5Dget_storage_size(dataset)};
}

}  // namespace sluice::detail::hdf5
