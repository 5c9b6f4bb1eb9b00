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

/// libhdf5 runs its filters and plugins only for a dataset. This is one of a single chunk, in
/// memory, with a further filter in front that refuses a chunk of the wrong size.
class LibraryFilters {
 public:
  LibraryFilters(std::span<const Filter> filters, std::size_t chunk_bytes);

  void decode(std::span<const std::byte> stored, std::byte* values) const;

 private:
  Id file_;
};

}  // namespace sluice::detail::hdf5
