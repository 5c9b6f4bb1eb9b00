#pragma once

#include "formats/hdf5/dataset.hpp"

// libhdf5 gives fill values, and no error, for a source that it cannot open. It also follows a name
// to any file. So Sluice opens the sources of a virtual dataset by itself, one at a time.
namespace sluice::detail::hdf5 {

/// One source, and where its values go.
struct Mapping {
  /// As the virtual dataset names them. "." is its own file.
  std::string file;
  std::string dataset;
  Id virtual_selection;
  Id source_selection;
};

struct Mappings {
  /// Opens the sources of mappings without an end, to learn how far they reach today.
  explicit Mappings(const Dataset& dataset);

  std::vector<Mapping> all;
  /// Those of the virtual dataset.
  Index extents;
};

/// Leaves the elements that have no source as they are.
void read_virtual(const Dataset& dataset, const IndexBox& wanted, std::byte* packed);
void verify_virtual(const Dataset& dataset, const Progress& progress);

}  // namespace sluice::detail::hdf5
