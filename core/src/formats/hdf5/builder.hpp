#pragma once

#include <set>

#include "formats/file_layout.hpp"
#include "formats/hdf5/library.hpp"

namespace sluice::detail::hdf5 {

/// Makes libhdf5 build one file in memory, with a hole for the values of each contiguous dataset.
/// The bytes around the holes are the frame. Requires a `Scope`.
class Builder {
 public:
  struct Settings {
    /// Whether several ranks write to the file. They must not share any page of it.
    bool is_shared;
    /// Whether to track creation order, without which netCDF cannot append to the file.
    bool is_netcdf;
  };

  /// Continues from `kept` if that is given, and otherwise starts a new file.
  explicit Builder(Settings settings, const LaidOutFile* kept = nullptr);

  /// Creates the group `.sluice`, and returns the offset of the space for `checksum_count`
  /// checksums.
  std::uint64_t add_sluice_group(std::uint64_t version, std::uint64_t checksum_count);
  /// Creates the dataset of box lists, and returns the offset of its `count` words.
  std::uint64_t add_lists(std::uint64_t count);
  /// Creates a source of a virtual dataset. If the source is contiguous, assigns its boxes their
  /// offsets.
  void add_source(PlannedArray& array, PlannedDataset& source, const Writers& writers);
  /// Creates the array's dataset. Its sources must already exist, in whichever files, and its
  /// checksums must have their offsets.
  void add_array(PlannedArray& array, const std::string& data_folder);
  void add_dimensions(std::span<const PlannedArray> arrays);

  /// Returns the unfinished file, which a later `Builder` continues and finishes with `close`.
  [[nodiscard]] LaidOutFile suspend();
  [[nodiscard]] FileFrame close(const Attributes& attributes);

 private:
  [[nodiscard]] Id creation_of(hid_t kind) const;
  [[nodiscard]] Id open_file(const LaidOutFile* kept) const;
  void move_metadata(Direction direction, const std::string& bytes, std::uint64_t offset) const;
  void take_metadata(Extent range, FileFrame& frame) const;
  std::uint64_t note_hole(hid_t dataset);
  [[nodiscard]] Id add_words(const char* name, std::uint64_t count);
  void add_text_checksums();
  void add_groups_above(const std::string& name);
  [[nodiscard]] hid_t type_of(const PlannedArray& array);
  [[nodiscard]] Id add_dataset(const std::string& name, hid_t type, PlannedDataset& planned,
                               bool is_compressed);
  [[nodiscard]] Id add_virtual(const PlannedArray& array, const std::string& data_folder);

  Settings settings_;
  const Descriptor scratch_;
  Id file_;
  Id links_{H5Pcreate(H5P_LINK_CREATE)};
  Id as_hole_ = creation_of(H5P_DATASET_CREATE);
  Id as_group_ = creation_of(H5P_GROUP_CREATE);
  std::set<std::string> groups_;
  std::map<ValueType, Id> types_;
  std::uint64_t table_offset_ = 0;
  std::uint64_t lists_offset_ = 0;
  std::uint64_t words_in_lists_ = 0;
  std::vector<Extent> holes_;
  std::vector<TextChecksum> texts_;
};

}  // namespace sluice::detail::hdf5
