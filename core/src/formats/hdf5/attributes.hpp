#pragma once

#include <span>
#include <vector>

#include <sluice/attributes.hpp>

#include "formats/hdf5/sluice_metadata.hpp"

namespace sluice::detail::hdf5 {

Id write_attribute(hid_t object, const char* name, hid_t type, hid_t space, const void* value);
/// Returns the checksums of the text attributes.
std::vector<TextChecksum> write_attributes(hid_t object, const Attributes& attributes);
/// Reads the attributes that are a text, a number or a list of numbers, and skips all others.
[[nodiscard]] Attributes read_attributes(const FileHandle& hdf5, hid_t object,
                                         const SluiceMetadata* metadata = nullptr);
/// Returns nullopt if the attribute is missing, or is not a text, a number or a list of numbers.
[[nodiscard]] std::optional<Attributes::Value> read_attribute(
    const FileHandle& hdf5, hid_t object, const char* name,
    const SluiceMetadata* metadata = nullptr);

void write_words(hid_t object, const char* name, std::span<const std::uint64_t> words);
/// Returns false unless the object has this attribute with exactly `words.size()` values.
[[nodiscard]] bool read_words(hid_t object, const char* name, std::span<std::uint64_t> words);

}  // namespace sluice::detail::hdf5
