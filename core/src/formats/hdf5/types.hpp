#pragma once

#include <variant>

#include "formats/hdf5/library.hpp"
#include "formats/value_types.hpp"

namespace sluice::detail::hdf5 {

/// That of one cell, as h5py has it. A type that HDF5 lacks is opaque, with its name for a tag.
[[nodiscard]] Id type_for(ValueType type);

struct KnownType {
  ValueType type;
  /// What libhdf5 must convert the values to.
  Id in_memory;
};

/// Or else a few words for what the values are.
[[nodiscard]] std::variant<KnownType, std::string> recognise(hid_t stored);

/// Takes over a text that libhdf5 has allocated.
[[nodiscard]] std::string owned_text(char* text);

/// Text of any length, in UTF-8.
[[nodiscard]] Id text_type();

}  // namespace sluice::detail::hdf5
