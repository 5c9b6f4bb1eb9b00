#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/description.hpp"

// The layout of a file of arrays that is about to be written.
namespace sluice::detail {

/// An HDF5 dataset that holds the values of some boxes of an array.
struct PlannedDataset {
  struct Member {
    std::size_t box;
    /// The box's start index in the dataset.
    Index origin{};
  };

  /// 0 is the main file, and the data files count from 1.
  unsigned file = 0;
  std::size_t rank = 0;
  Index extents = all_ones;
  /// The chunk extents, or nullopt for a contiguous dataset.
  std::optional<Index> chunk{};
  std::vector<Member> members{};
  /// Empty for the array's own dataset.
  std::string name{};
  std::uint64_t address = 0;
};

struct PlannedArray : ArraySpec {
  [[nodiscard]] bool is_virtual() const { return !datasets.front().name.empty(); }
  /// Whether the file stores a box list for the array.
  [[nodiscard]] bool is_listed() const { return boxes.size() > 1 || is_virtual(); }

  /// Ordered by writing rank. Only an empty array has an empty box. The format fills in the
  /// offsets.
  std::vector<StoredBox> boxes{};
  /// Dimensions and attributes are for HDF5 only. Either every axis has a name, or none has.
  std::vector<std::string> dimensions{};
  Attributes attributes{};

  // These are set when an HDF5 file is laid out.
  std::vector<PlannedDataset> datasets{};
  std::uint64_t address = 0;
  std::uint64_t list_offset = 0;
};

/// The *frame* of a new file: all of its bytes except the values and their checksums.
struct FileFrame {
  std::uint64_t size = 0;
  /// The pieces of metadata, by file offset. Bytes that neither these nor the arrays cover are
  /// zeros.
  std::map<std::uint64_t, std::string> metadata{};
};

/// The ranks that write a file.
struct Writers {
  [[nodiscard]] unsigned file_of(unsigned writer) const {
    return data_files.empty() ? 0 : data_files[writer];
  }
  [[nodiscard]] unsigned file_count() const {
    return 1 + (data_files.empty() ? 0 : std::ranges::max(data_files));
  }
  /// The alignment of the start of one writer's part, if that part has `bytes` bytes.
  [[nodiscard]] std::uint64_t alignment_for(std::uint64_t bytes) const {
    return bytes / 8 >= preferred_bytes ? preferred_bytes : page_size();
  }

  unsigned count = 1;
  /// The file system's preferred write size, rounded to whole pages.
  std::size_t preferred_bytes = page_size();
  /// Each writer's data file number, from 1. Empty if there are no data files.
  std::vector<unsigned> data_files{};
};

/// The checksum of a text attribute, for which HDF5 itself has none. Unlike the seal, these
/// checksums survive another program's write to the file.
struct TextChecksum {
  /// The checksums of the text's global heap reference and of the text. A text that another program
  /// has set has a different reference.
  std::uint64_t reference;
  std::uint64_t text;
};

/// An HDF5 file as libhdf5 has laid it out.
struct LaidOutFile {
  FileFrame frame;
  /// The ranges that are reserved for values and checksums.
  std::vector<Extent> holes;
  std::vector<TextChecksum> texts;
};

struct FileLayout {
  std::vector<PlannedArray> arrays;
  Writers writers{};
  /// The folder of the data files, next to the main file. It may differ from save to save.
  std::string data_folder{};
  /// If set, libhdf5 lays the datasets out once, and later saves only add their attributes.
  bool is_reused = false;

  /// The cached layouts, with all datasets but without the root's attributes, and the data folder
  /// that they refer to.
  std::vector<LaidOutFile> kept{};
  std::string kept_folder{};
};

/// The name of a data file, relative to the main file's folder.
[[nodiscard]] inline std::string data_file_name(const std::string& data_folder, unsigned file) {
  return fmt::format("{}/host-{}.h5", data_folder, file - 1);
}

}  // namespace sluice::detail
