#pragma once

#include "formats/file_layout.hpp"
#include "formats/hdf5/open.hpp"

// What Sluice adds to an HDF5 file. docs/formats.md describes these additions.
namespace sluice::detail::hdf5 {

/// The newest format version. A file without box lists is written as version 1.
inline constexpr std::uint64_t format_version = 2;
/// An attribute of `sluice_group`.
inline constexpr const char* version_attribute = "version";
inline constexpr const char* checksums_dataset = ".sluice/checksums";
/// The name prefixes of a source of Sluice's virtual datasets, and of a box in version 1.
inline constexpr std::string_view values_prefix = "/.sluice/values-";
inline constexpr std::string_view box_prefix = "/.sluice/box-";
inline constexpr const char* lists_dataset = ".sluice/boxes";

inline constexpr const char* checksums_attribute = "sluice_checksums";
struct ChecksumsAttribute {
  /// The file offset of the values, or for a chunked dataset the address of its header. This
  /// detects a copy of the dataset, which has the same attributes but another location.
  std::uint64_t values_offset;
  /// The dataset's first entry in `checksums_dataset`.
  std::uint64_t first;
  std::uint64_t block_bytes;
};

/// The value of `checksums_attribute` for an array with a box list. The list holds the checksum of
/// the dataset's layout message, the boxes, and a checksum of both.
struct ListAttribute {
  /// The address of the array's header, and the file offset of the values of `lists_dataset`.
  std::uint64_t address;
  std::uint64_t lists_offset;
  /// The range of the array's entries in `lists_dataset`.
  std::uint64_t first;
  std::uint64_t count;
};

/// A list of `TextChecksum`s. The list's own `checksums_attribute` holds its offset and its
/// checksum.
inline constexpr const char* texts_dataset = ".sluice/texts";

/// Reads the checksums and box lists that Sluice has added to a file. There are none if another
/// program wrote the file, or if the caller has turned checking off.
class SluiceMetadata {
 public:
  explicit SluiceMetadata(const FileHandle& hdf5);

  [[nodiscard]] bool exist() const { return table_.has_value(); }
  /// Returns nullopt for a dataset that another program has created or moved.
  [[nodiscard]] std::optional<ChecksumTable> checksums_of(hid_t dataset, const StoredBox& stored,
                                                          std::size_t element_bytes) const;
  /// Reads the box list into `array`, whose shape must be set. Returns false if there is no list,
  /// or if another program has created the dataset.
  [[nodiscard]] bool take_listed_boxes(hid_t dataset, const Object& object,
                                       ArrayDescription& array) const;
  /// Throws unless the blocks that contain `wanted` are intact. Used for a dataset that libhdf5 is
  /// about to read.
  void verify_blocks(hid_t dataset, const IndexBox& all, const IndexBox& wanted,
                     std::size_t element_bytes, const std::string& title) const;
  /// Throws if Sluice wrote a different text at this heap reference.
  void require_same_text(std::string_view reference, std::string_view text) const;

 private:
  void read_text_checksums(hid_t dataset);

  const OpenFile& file_;
  const Superblock& superblock_;
  std::optional<Extent> table_;
  std::optional<Extent> lists_;
  std::map<std::uint64_t, std::uint64_t> texts_;
};

}  // namespace sluice::detail::hdf5
