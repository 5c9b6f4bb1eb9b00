#pragma once

#include "formats/hdf5/dataset.hpp"

// For a source that it cannot open, libhdf5 returns fill values and no error. It also opens any
// file that a mapping names. So Sluice opens the sources of a virtual dataset itself, one at a
// time.
namespace sluice::detail::hdf5 {

/// One source, and where its values go.
struct Mapping {
  /// The names as the virtual dataset stores them. The file "." is the virtual dataset's own.
  std::string file;
  std::string dataset;
  Id virtual_selection;
  Id source_selection;
};

struct Mappings {
  /// Opens the sources of unlimited mappings to find their current extents.
  explicit Mappings(const Dataset& dataset);

  std::vector<Mapping> all;
  /// The current extents of the virtual dataset.
  Index extents;
};

/// Elements that have no source are left unchanged in `packed`.
void read_virtual(const Dataset& dataset, const IndexBox& wanted, std::byte* packed);
void verify_virtual(const Dataset& dataset, const Progress& progress);

}  // namespace sluice::detail::hdf5
