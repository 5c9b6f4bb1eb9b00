#pragma once

#include "formats/file_layout.hpp"

// The checksums in the metadata of a safetensors file. docs/formats.md describes them.
namespace sluice::detail::safetensors {

/// Of the number that a file begins with, which is the length of its header.
inline constexpr std::size_t length_bytes = 8;
inline constexpr std::string_view checksums_key = "sluice.checksums";

/// Whether a text of the metadata begins as the one under `checksums_key` does.
[[nodiscard]] bool looks_like_checksums(std::string_view text);

/// In the order of their offsets, each with the bytes of one element.
using Boxes = std::vector<std::pair<StoredBox*, std::size_t>>;
/// Gives the boxes their checksums, from `next` on. Returns where those end.
std::uint64_t assign_tables(const Boxes& boxes, ChecksumTable next);

struct Checksums {
  ChecksumTable first;
  std::uint64_t end;
};
/// For a file whose metadata mentions checksums. Nothing if another program has clearly written it
/// with the metadata of one of Sluice's. Otherwise it throws unless the header is intact.
[[nodiscard]] std::optional<Checksums> find_checksums(const OpenFile& file, std::string_view header,
                                                      std::uint64_t data_bytes);

/// `opening` is a header up to the last entry of its metadata. The offsets of the boxes count from
/// the start of the values before, and from the start of the file afterwards.
[[nodiscard]] FileFrame frame_with_checksums(const std::string& opening, const Boxes& boxes,
                                             std::uint64_t data_bytes);

}  // namespace sluice::detail::safetensors
