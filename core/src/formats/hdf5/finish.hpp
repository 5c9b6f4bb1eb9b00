#pragma once

#include "formats/file_layout.hpp"

namespace sluice::detail::hdf5 {

/// The length of the box list that `finish_hdf5` writes for an array whose datasets are planned.
[[nodiscard]] std::uint64_t words_in_list(const PlannedArray& array,
                                          const std::string& data_folder);

/// Changes the data folder that the frame's virtual datasets refer to. Both names must have the
/// same length.
void rename_data_folder(FileFrame& frame, std::string_view old_name, std::string_view name);

}  // namespace sluice::detail::hdf5
