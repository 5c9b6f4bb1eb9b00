#pragma once

#include <variant>

#include "codecs/value_types.hpp"
#include "formats/hdf5/library.hpp"

namespace sluice::detail::hdf5 {

/// That of one element, as h5py has it. A type that HDF5 lacks is opaque, with its name for a tag.
[[nodiscard]] Id type_for(ValueType type);

struct KnownType {
  ValueType type;
  /// What libhdf5 must convert the values to.
  Id in_memory;
};

/// Or else a few words for what the values are.
[[nodiscard]] std::variant<KnownType, std::string> recognise(hid_t stored);

/// Whether the two differ only in their order of bytes.
[[nodiscard]] bool is_big_endian_of(hid_t stored, hid_t in_memory);

/// Takes over a text that libhdf5 has allocated.
[[nodiscard]] std::string owned_text(char* text);

/// Text of any length, in UTF-8.
[[nodiscard]] Id text_type();

}  // namespace sluice::detail::hdf5
