#pragma once

#include "formats/description.hpp"
#include "formats/hdf5/open.hpp"

namespace sluice::detail::hdf5 {

/// Describes another HDF5 file, which is `depth` links away from the one that the caller named.
using DescribeLinked = std::function<Contents(std::shared_ptr<const OpenFile>, unsigned depth)>;

/// Adds the arrays that a file's external links lead to, under the links' names. A link that cannot
/// be followed becomes an unreadable array.
void add_linked_arrays(const std::shared_ptr<const OpenFile>& file, unsigned depth,
                       std::span<const UnresolvedLink> links, const DescribeLinked& describe,
                       ArrayMap& arrays);

}  // namespace sluice::detail::hdf5
