#pragma once

#include <filesystem>
#include <vector>

#include "formats/open_file.hpp"

// The other files that an HDF5 file refers to: sources of virtual datasets, and targets of external
// links.
namespace sluice::detail::hdf5 {

// The environment variables that list additional search folders for each kind.
inline constexpr const char* source_prefix = "HDF5_VDS_PREFIX";
inline constexpr const char* link_prefix = "HDF5_EXT_PREFIX";

/// The paths at which such a file is searched for, in libhdf5's order.
[[nodiscard]] std::vector<std::filesystem::path> places_of_other_file(const OpenFile& file,
                                                                      const std::string& name,
                                                                      const char* variable);

/// Throws if the file is missing or is outside the allowed folders. The check is lexical, so the
/// user's own symbolic links still work.
[[nodiscard]] std::filesystem::path locate_other_file(const OpenFile& file, const std::string& name,
                                                      const char* variable);

}  // namespace sluice::detail::hdf5
