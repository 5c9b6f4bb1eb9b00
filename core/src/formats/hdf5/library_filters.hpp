#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/hdf5/library.hpp"

namespace sluice::detail::hdf5 {

struct Filter {
  H5Z_filter_t id;
  std::string name;
  std::vector<unsigned> parameters;
};

/// Runs libhdf5's own filters and plugins, which work only through a dataset. So this is an
/// in-memory dataset of a single chunk, with an extra first filter that rejects a decoded chunk of
/// the wrong size.
class LibraryFilters {
 public:
  LibraryFilters(std::span<const Filter> filters, std::size_t chunk_bytes);

  void decode(std::span<const std::byte> stored, std::byte* values) const;

 private:
  Id file_;
};

}  // namespace sluice::detail::hdf5
