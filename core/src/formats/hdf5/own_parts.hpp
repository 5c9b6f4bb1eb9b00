#pragma once

#include "formats/file_layout.hpp"
#include "formats/hdf5/open.hpp"

// What Sluice adds to an HDF5 file. docs/formats.md describes it.
namespace sluice::detail::hdf5 {

/// A file with no list of boxes has the version 1.
inline constexpr std::uint64_t format_version = 2;
/// An attribute of `sluice_group`.
inline constexpr const char* version_attribute = "version";
inline constexpr const char* checksums_dataset = ".sluice/checksums";
/// How the name of a source of Sluice's virtual datasets begins, and that of a box in version 1.
inline constexpr std::string_view values_prefix = "/.sluice/values-";
inline constexpr std::string_view box_prefix = "/.sluice/box-";
inline constexpr const char* lists_dataset = ".sluice/boxes";

inline constexpr const char* checksums_attribute = "sluice_checksums";
struct ChecksumsAttribute {
  /// For chunks, the address of the dataset's header. A copy of the dataset has its attributes
  /// too, but lies elsewhere.
  std::uint64_t values_offset;
  /// Its first entry in `checksums_dataset`.
  std::uint64_t first;
  std::uint64_t block_bytes;
};

/// What `checksums_attribute` holds for an array whose boxes are listed. Its list has the checksum
/// of the dataset's layout message, the boxes, and the checksum of both.
struct ListAttribute {
  /// Those of the array's header and of the values of `lists_dataset`.
  std::uint64_t address;
  std::uint64_t lists_offset;
  /// Its entries in that dataset.
  std::uint64_t first;
  std::uint64_t count;
};

/// A list of `TextChecksum`s. Its own `checksums_attribute` has its offset and its checksum.
inline constexpr const char* texts_dataset = ".sluice/texts";

/// The checksums of a file. It has none if another program wrote it, or if the caller wants none.
class OwnParts {
 public:
  explicit OwnParts(const Reopened& hdf5);

  [[nodiscard]] bool exist() const { return table_.has_value(); }
  /// Nothing for a dataset that another program has made or moved.
  [[nodiscard]] std::optional<ChecksumTable> checksums_of(hid_t dataset, const StoredBox& stored,
                                                          std::size_t element_bytes) const;
  /// Gives an array that has its shape the boxes of its list. False if it has no list, or another
  /// program has made the dataset.
  [[nodiscard]] bool take_listed_boxes(hid_t dataset, const Object& object,
                                       ArrayDescription& array) const;
  /// For a dataset that libhdf5 is to read. Throws unless the blocks with these elements are
  /// intact.
  void verify_blocks(hid_t dataset, const IndexBox& all, const IndexBox& wanted,
                     std::size_t element_bytes, const std::string& title) const;
  /// Throws if Sluice wrote another text at this reference.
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
