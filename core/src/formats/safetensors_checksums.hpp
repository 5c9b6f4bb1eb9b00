#pragma once

#include "formats/file_layout.hpp"

// The checksums in the metadata of a safetensors file. docs/formats.md describes them.
namespace sluice::detail::safetensors {

/// The size of the header length, which is the first field of a file.
inline constexpr std::size_t length_bytes = 8;
inline constexpr std::string_view checksums_key = "sluice.checksums";

/// Whether a metadata value begins like the value of `checksums_key`.
[[nodiscard]] bool looks_like_checksums(std::string_view text);

/// Boxes in the order of their offsets, each with its element size.
using Boxes = std::vector<std::pair<StoredBox*, std::size_t>>;
/// Assigns the boxes consecutive checksum tables, starting at `next`. Returns the end offset of the
/// last table.
std::uint64_t assign_tables(const Boxes& boxes, ChecksumTable next);

struct Checksums {
  ChecksumTable first;
  std::uint64_t end;
};
/// Locates the checksums of a file whose metadata mentions them. Returns nullopt if another program
/// has clearly written the file with metadata copied from one of Sluice's. Otherwise throws unless
/// the header is intact.
[[nodiscard]] std::optional<Checksums> find_checksums(const OpenFile& file, std::string_view header,
                                                      std::uint64_t data_bytes);

/// Completes a header with room for the checksums. `opening` is the header up to the last entry of
/// its metadata. The boxes' offsets are relative to the start of the values on entry, and to the
/// start of the file on return.
[[nodiscard]] FileFrame frame_with_checksums(const std::string& opening, const Boxes& boxes,
                                             std::uint64_t data_bytes);

}  // namespace sluice::detail::safetensors
