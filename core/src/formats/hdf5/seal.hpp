#pragma once

#include "formats/file_layout.hpp"
#include "formats/hdf5/raw_metadata.hpp"

namespace sluice::detail::hdf5 {

/// Appends the *seal*, a checksum of all metadata, after the end of the HDF5 data. libhdf5 never
/// reads there, and truncates the seal away if another program opens the file for writing.
void seal(FileFrame& frame);

/// What follows the HDF5 data in a file.
enum class Trailer { nothing, seal, other_bytes };
/// Call this before libhdf5 sees the file. Throws if the file has a seal that does not match.
[[nodiscard]] Trailer check_trailer(const OpenFile& file, const Superblock& superblock);

}  // namespace sluice::detail::hdf5
