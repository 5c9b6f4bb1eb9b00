#pragma once

#include <span>

#include <sluice/attributes.hpp>

#include "formats/hdf5/library.hpp"

namespace sluice::detail::hdf5 {

void write_attributes(hid_t object, const Attributes& attributes);
/// Those that are one number or one text.
[[nodiscard]] Attributes read_attributes(hid_t object);

void write_words(hid_t object, const char* name, std::span<const std::uint64_t> words);
/// False if the object has no such attribute of that length.
[[nodiscard]] bool read_words(hid_t object, const char* name, std::span<std::uint64_t> words);

}  // namespace sluice::detail::hdf5
