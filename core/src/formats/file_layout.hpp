#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/description.hpp"

// A file of arrays that is to be written.
namespace sluice::detail {

/// An HDF5 dataset that holds the values of some boxes of an array.
struct PlannedDataset {
  struct Member {
    std::size_t box;
    /// Where it starts in the dataset.
    Index origin{};
  };

  /// 0 is the file itself, and its data files follow.
  unsigned file = 0;
  std::size_t rank = 0;
  Index extents = all_ones;
  /// Nothing if it is contiguous.
  std::optional<Index> chunk{};
  std::vector<Member> members{};
  /// Empty for the array's own dataset.
  std::string name{};
  std::uint64_t address = 0;
};

struct PlannedArray : ArrayHeading {
  [[nodiscard]] bool is_virtual() const { return !datasets.front().name.empty(); }
  /// Whether the file has a list of its boxes.
  [[nodiscard]] bool is_listed() const { return boxes.size() > 1 || is_virtual(); }

  /// In the order of their writers. Only an empty array has an empty box. A format fills their
  /// places in.
  std::vector<StoredBox> boxes{};
  /// Both for HDF5 only. There is a name for each axis, or none.
  std::vector<std::string> dimensions{};
  Attributes attributes{};

  // What the layout of an HDF5 file notes.
  std::vector<PlannedDataset> datasets{};
  std::uint64_t address = 0;
  std::uint64_t list_offset = 0;
};

/// All of a new file but its values and their checksums.
struct FileFrame {
  std::uint64_t size = 0;
  /// By offset. What neither they nor the arrays cover is zeros.
  std::map<std::uint64_t, std::string> metadata{};
};

/// The ranks that fill a file.
struct Writers {
  [[nodiscard]] unsigned file_of(unsigned writer) const {
    return data_files.empty() ? 0 : data_files[writer];
  }
  [[nodiscard]] unsigned file_count() const {
    return 1 + (data_files.empty() ? 0 : std::ranges::max(data_files));
  }
  /// What the start of one writer's part is a multiple of.
  [[nodiscard]] std::uint64_t alignment_for(std::uint64_t bytes) const {
    return bytes / 8 >= preferred_bytes ? preferred_bytes : page_size();
  }

  unsigned count = 1;
  /// The file system's preferred size of a write, in whole pages.
  std::size_t preferred_bytes = page_size();
  /// For each writer the number of its data file, from 1 on. Empty if there are none.
  std::vector<unsigned> data_files{};
};

/// A list of these outlasts a file's seal, since HDF5 itself has no checksums for texts.
struct TextChecksum {
  /// Both are checksums. A text that another program has set has another reference.
  std::uint64_t reference;
  std::uint64_t text;
};

/// An HDF5 file as libhdf5 has made it.
struct LaidOutFile {
  FileFrame frame;
  /// The ranges that are left for values and checksums.
  std::vector<Extent> holes;
  std::vector<TextChecksum> texts;
};

struct FileLayout {
  std::vector<PlannedArray> arrays;
  Writers writers{};
  /// That of the data files, which lies beside the file. Each save may have another.
  std::string data_folder{};
  /// If so, libhdf5 lays the datasets out once, and later saves only add their attributes.
  bool is_reused = false;

  /// With all datasets and no attributes of the root, and the folder that they name.
  std::vector<LaidOutFile> kept{};
  std::string kept_folder{};
};

/// Relative to the folder of the main file.
[[nodiscard]] inline std::string data_file_name(const std::string& data_folder, unsigned file) {
  return fmt::format("{}/host-{}.h5", data_folder, file - 1);
}

}  // namespace sluice::detail
