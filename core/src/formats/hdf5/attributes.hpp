#pragma once

#include <span>
#include <vector>

#include <sluice/attributes.hpp>

#include "formats/hdf5/own_parts.hpp"

namespace sluice::detail::hdf5 {

Id write_attribute(hid_t object, const char* name, hid_t type, hid_t space, const void* value);
/// Returns the checksums of the texts among them.
std::vector<TextChecksum> write_attributes(hid_t object, const Attributes& attributes);
/// Those that are a text, a number or a list of numbers.
[[nodiscard]] Attributes read_attributes(const Reopened& hdf5, hid_t object,
                                         const OwnParts* own = nullptr);
/// Nothing unless the object has such an attribute.
[[nodiscard]] std::optional<Attributes::Value> read_attribute(const Reopened& hdf5, hid_t object,
                                                              const char* name,
                                                              const OwnParts* own = nullptr);

void write_words(hid_t object, const char* name, std::span<const std::uint64_t> words);
/// False if the object has no such attribute of that length.
[[nodiscard]] bool read_words(hid_t object, const char* name, std::span<std::uint64_t> words);

}  // namespace sluice::detail::hdf5
