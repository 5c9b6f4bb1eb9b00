#pragma once

#include "formats/file_layout.hpp"
#include "formats/hdf5/raw_metadata.hpp"

namespace sluice::detail::hdf5 {

/// Puts a checksum of all metadata behind the end of the HDF5 data. libhdf5 never looks there, and
/// cuts the file at that end when another program has had it open for writing.
void seal(FileFrame& frame);

/// What follows the HDF5 data in a file.
enum class Trailer { nothing, seal, other_bytes };
/// Call it before libhdf5 sees the file. Throws if there is a seal that does not match.
[[nodiscard]] Trailer check_trailer(const OpenFile& file, const Superblock& superblock);

}  // namespace sluice::detail::hdf5
