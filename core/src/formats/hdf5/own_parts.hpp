#pragma once

#include "formats/description.hpp"
#include "formats/hdf5/open.hpp"

// What Sluice adds to an HDF5 file. docs/formats.md describes it.
namespace sluice::detail::hdf5 {

inline constexpr std::uint64_t format_version = 1;
/// An attribute of `sluice_group`.
inline constexpr const char* version_attribute = "version";
inline constexpr const char* checksums_dataset = ".sluice/checksums";
/// How the name of one rank's box begins.
inline constexpr std::string_view box_prefix = "/.sluice/box-";

inline constexpr const char* checksums_attribute = "sluice_checksums";
struct ChecksumsAttribute {
  /// For chunks, the address of the dataset's header. A copy of the dataset has its attributes
  /// too, but lies elsewhere.
  std::uint64_t values_offset;
  /// Its first entry in `checksums_dataset`.
  std::uint64_t first;
  std::uint64_t block_bytes;
};

/// A list of `TextChecksum`s. They outlast the seal, and HDF5 itself has none for texts. The list's
/// own `checksums_attribute` has its offset and its checksum.
inline constexpr const char* texts_dataset = ".sluice/texts";
struct TextChecksum {
  /// Both are checksums. A text that another program has set has another reference.
  std::uint64_t reference;
  std::uint64_t text;
};

/// The checksums of a file. It has none if another program wrote it, or if the caller wants none.
class OwnParts {
 public:
  explicit OwnParts(const Reopened& hdf5);

  [[nodiscard]] bool exist() const { return table_.has_value(); }
  /// Nothing for a dataset that another program has made or moved.
  [[nodiscard]] std::optional<ChecksumTable> checksums_of(hid_t dataset, const StoredBox& stored,
                                                          std::size_t element_bytes) const;
  /// For a dataset that libhdf5 is to read. Throws unless the blocks with these elements are
  /// intact.
  void verify_blocks(hid_t dataset, const IndexBox& all, const IndexBox& wanted,
                     std::size_t element_bytes, const std::string& title) const;
  /// Throws if Sluice wrote another text at this reference.
  void require_same_text(std::string_view reference, std::string_view text) const;

 private:
  void read_text_checksums(hid_t dataset);

  const OpenFile& file_;
  std::optional<Extent> table_;
  std::map<std::uint64_t, std::uint64_t> texts_;
};

}  // namespace sluice::detail::hdf5
