#pragma once

#include "formats/description.hpp"

// What Sluice adds to an HDF5 file. docs/formats.md describes it.
namespace sluice::detail::hdf5 {

inline constexpr std::uint64_t format_version = 1;
/// An attribute of `sluice_group`.
inline constexpr const char* version_attribute = "version";
inline constexpr const char* checksums_dataset = "/.sluice/checksums";
inline constexpr const char* marks_dataset = "/.sluice/finished";
/// How the name of one rank's box begins.
inline constexpr std::string_view box_prefix = "/.sluice/box-";

inline constexpr const char* checksums_attribute = "sluice_checksums";
struct ChecksumsAttribute {
  /// A copy of the dataset has its attributes too, but lies elsewhere.
  std::uint64_t values_offset;
  /// Its first entry in `checksums_dataset`.
  std::uint64_t first;
  std::uint64_t block_bytes;
};

/// Puts a checksum of all metadata behind the end of the file, where libhdf5 never looks, and where
/// it cuts the file as soon as it changes it. Its own checksums leave out texts and the mappings of
/// virtual datasets, and damage there can hang it.
void seal(FileFrame& frame);
/// Before libhdf5 sees the file. One without a seal passes.
void require_unbroken_seal(const OpenFile& file);

}  // namespace sluice::detail::hdf5
