#pragma once

#include "formats/file_layout.hpp"
#include "formats/hdf5/library.hpp"

namespace sluice::detail::hdf5 {

/// The prefix of the attribute `NAME` of a dimension that has no variable.
inline constexpr std::string_view bare_dimension_mark = "This is a netCDF dimension but";

/// An axis of a dataset that a dimension scale is attached to.
struct Attachment {
  hobj_ref_t address;
  int axis;
  /// Explicit, because libhdf5 stores the padding too.
  int padding = 0;
};
[[nodiscard]] Id attachment_type();

/// Writes the dimensions that the arrays name, as netCDF-4 stores them: each is a dimension scale
/// in the root group. A one-dimensional array with a dimension's name is that dimension's
/// coordinate. Throws if the arrays disagree on a length, or on what a name refers to.
void write_dimensions(hid_t file, hid_t links, hid_t creation,
                      std::span<const PlannedArray> arrays);

}  // namespace sluice::detail::hdf5
