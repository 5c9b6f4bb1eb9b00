#pragma once

#include <variant>

#include "codecs/value_types.hpp"
#include "formats/hdf5/library.hpp"

namespace sluice::detail::hdf5 {

/// The HDF5 type of one element, as in h5py. A type that HDF5 lacks is opaque, and tagged with its
/// name.
[[nodiscard]] Id type_for(ValueType type);

struct KnownType {
  ValueType type;
  /// The HDF5 type that libhdf5 must convert the values to.
  Id in_memory;
};

/// The value type for an HDF5 type, or a short description of the values if Sluice cannot read
/// them.
[[nodiscard]] std::variant<KnownType, std::string> recognise(hid_t stored);

/// Whether `stored` is the big-endian counterpart of `in_memory`.
[[nodiscard]] bool is_big_endian_of(hid_t stored, hid_t in_memory);

/// Copies and frees a string that libhdf5 has allocated.
[[nodiscard]] std::string owned_text(char* text);

/// The type of a variable-length UTF-8 string.
[[nodiscard]] Id text_type();

}  // namespace sluice::detail::hdf5
