#pragma once

#include <set>

#include "formats/file_layout.hpp"
#include "formats/hdf5/library.hpp"

namespace sluice::detail::hdf5 {

/// Has libhdf5 make one file in memory, with a hole for the values of each contiguous dataset. What
/// it writes around the holes is the frame. It needs a `Scope`.
class Builder {
 public:
  struct Settings {
    /// Several ranks write to the file, and must share no page of it.
    bool is_shared;
    /// netCDF adds only to a file that notes the order in which its parts were made.
    bool is_netcdf;
  };

  /// With a `kept` file it goes on from there.
  explicit Builder(Settings settings, const LaidOutFile* kept = nullptr);

  /// Returns the offset of room for so many checksums.
  std::uint64_t add_own_group(std::uint64_t version, std::uint64_t checksum_count);
  /// Returns the offset of room for so many words.
  std::uint64_t add_lists(std::uint64_t count);
  /// Gives a contiguous dataset's boxes their offsets.
  void add_source(PlannedArray& array, PlannedDataset& source, const Writers& writers);
  /// Once its sources have been added, in whichever files, and its checksums have their places.
  void add_array(PlannedArray& array, const std::string& data_folder);
  void add_dimensions(std::span<const PlannedArray> arrays);

  /// The file is left open for a later `Builder`, which calls `close`.
  [[nodiscard]] LaidOutFile set_aside();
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
