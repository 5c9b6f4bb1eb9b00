#pragma once

#include <filesystem>
#include <vector>

#include "formats/open_file.hpp"

// The files that an HDF5 file names: the sources of a virtual dataset, and the targets of links.
namespace sluice::detail::hdf5 {

// The environment variables in which the user names further folders for each kind.
inline constexpr const char* source_prefix = "HDF5_VDS_PREFIX";
inline constexpr const char* link_prefix = "HDF5_EXT_PREFIX";

/// Where such a file is looked for, in libhdf5's order.
[[nodiscard]] std::vector<std::filesystem::path> places_of_other_file(const OpenFile& file,
                                                                      const std::string& name,
                                                                      const char* variable);

/// Throws if it is missing, or lies outside the allowed folders. Only the name is judged, so the
/// symbolic links that the user has made still work.
[[nodiscard]] std::filesystem::path locate_other_file(const OpenFile& file, const std::string& name,
                                                      const char* variable);

}  // namespace sluice::detail::hdf5
