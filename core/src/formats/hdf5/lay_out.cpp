// Lays out an HDF5 file and its data files.

#include <sys/resource.h>

#include "formats/formats.hpp"
#include "formats/hdf5/builder.hpp"
#include "formats/hdf5/dataset_plan.hpp"
#include "formats/hdf5/finish.hpp"
#include "formats/hdf5/sluice_metadata.hpp"

namespace sluice::detail {
namespace hdf5 {
namespace {

std::uint64_t max_bytes_per_object() { return 4 * page_size(); }

std::uint64_t max_bytes_of(const Attributes& attributes) {
  std::uint64_t most = 0;
  for (const auto& [name, value] : attributes.all()) {
    // A number in a vector takes 8 bytes in the file, and at least 3 characters as text.
    const bool is_text = std::holds_alternative<std::string>(value);
    most +=
        max_bytes_per_object() + 2 * name.size() + (is_text ? 2 : 3) * attribute_text(value).size();
  }
  return most;
}

/// Throws if the file could exceed `RLIMIT_FSIZE`. The limit also applies to the in-memory file,
/// and Linux kills a process that exceeds it.
void require_allowed_size(const FileLayout& layout, const Attributes& attributes) {
  const Writers& writers = layout.writers;
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return;
  std::uint64_t most = 5 * max_bytes_per_object() + max_bytes_of(attributes);
  for (const PlannedArray& array : layout.arrays) {
    const std::uint64_t bytes = array.box().count() * array.element_bytes();
    most += (array.is_compressed ? 0 : bytes) + bytes / 256 + max_bytes_of(array.attributes) +
            array.boxes.size() * kib +
            (1 + writers.count + array.dimensions.size() + array.name.size() / 2) *
                max_bytes_per_object();
  }
  if (most > limit.rlim_cur) {
    fail_system(ErrorKind::io, EFBIG,
                "cannot write up to {} bytes, past the {} that 'ulimit -f' allows", most,
                limit.rlim_cur);
  }
}

/// The sources, boxes and checksums that go into one file.
struct FileParts {
  std::vector<std::pair<PlannedArray*, PlannedDataset*>> sources;
  std::vector<StoredBox*> boxes;
  std::uint64_t checksum_count = 0;
};

/// Assigns the checksums their offsets, so far relative to the start of the table. Each writer's
/// checksums are contiguous.
void count_checksums(FileLayout& layout, std::span<FileParts> files) {
  constexpr std::size_t word_bytes = sizeof(std::uint64_t);
  std::vector<std::uint64_t> counts(layout.writers.count);
  for (PlannedArray& array : layout.arrays) {
    for (StoredBox& stored : array.boxes) {
      std::uint64_t& count = counts[stored.writer];
      stored.checksums = {count * word_bytes,
                          stored.chunk_extents ? stored.checksums->block_bytes : hdf5_block_bytes};
      count += stored.blocks(array.element_bytes()).count() + stored.chunk_count();
      files[array.datasets[stored.source].file].boxes.push_back(&stored);
    }
  }
  for (unsigned writer = 0; writer < counts.size(); ++writer) {
    std::uint64_t& all = files[layout.writers.file_of(writer)].checksum_count;
    // Ranks on different machines must not write to the same page.
    const std::uint64_t first = round_up(all, page_size() / word_bytes);
    all = first + std::exchange(counts[writer], first);
  }
  for (const FileParts& file : files) {
    for (StoredBox* stored : file.boxes)
      stored->checksums->offset += counts[stored->writer] * word_bytes;
  }
}

class LayoutPass {
 public:
  explicit LayoutPass(FileLayout& layout) : layout_(layout) {}

  std::vector<FileFrame> frames(const Attributes& attributes) {
    if (layout_.kept_folder.size() != layout_.data_folder.size()) layout_.kept.clear();
    std::optional<Builder> main;
    std::vector<FileFrame> all(1);
    if (layout_.kept.empty()) {
      std::vector<LaidOutFile> files = add_datasets(main);
      if (layout_.is_reused || files.size() > 1) {
        files.front() = main->suspend();
        layout_.kept = std::move(files);
      }
    } else if (!layout_.data_folder.empty()) {
      rename_data_folder(layout_.kept.front().frame, layout_.kept_folder, layout_.data_folder);
    }
    layout_.kept_folder = layout_.data_folder;
    subject = "the attributes";
    if (!layout_.kept.empty()) main.emplace(settings_of(0), &layout_.kept.front());
    all.front() = main->close(attributes);
    for (std::size_t file = 1; file < layout_.kept.size(); ++file)
      all.push_back(layout_.kept[file].frame);
    return all;
  }

  /// What libhdf5 is working on, for an error message.
  std::string subject = "the file";

 private:
  [[nodiscard]] Builder::Settings settings_of(std::size_t file) const {
    const auto has_dimensions = [](const PlannedArray& one) { return !one.dimensions.empty(); };
    return {layout_.writers.count > 1 && (file > 0 || layout_.writers.data_files.empty()),
            file == 0 && std::ranges::any_of(layout_.arrays, has_dimensions)};
  }

  /// Returns the data files at indices 1 and up. The main file stays open in `builder`.
  std::vector<LaidOutFile> add_datasets(std::optional<Builder>& builder) {
    std::vector<FileParts> parts(layout_.writers.file_count());
    std::uint64_t sources_named = 0;
    std::uint64_t words_in_lists = 0;
    for (PlannedArray& array : layout_.arrays) {
      plan_datasets(array, layout_.writers, sources_named);
      if (array.is_listed()) words_in_lists += words_in_list(array, layout_.data_folder);
      for (PlannedDataset& source : array.datasets) {
        if (array.is_virtual()) parts[source.file].sources.emplace_back(&array, &source);
      }
    }
    count_checksums(layout_, parts);
    std::vector<LaidOutFile> files(parts.size());
    // The main file comes last, since it records where the boxes are in the other files.
    for (std::size_t file = parts.size(); file-- > 0;) {
      const std::uint64_t table_offset =
          builder.emplace(settings_of(file))
              .add_sluice_group(words_in_lists > 0 ? format_version : 1,
                                parts[file].checksum_count);
      for (StoredBox* stored : parts[file].boxes) stored->checksums->offset += table_offset;
      for (const auto& [array, source] : parts[file].sources) {
        subject = in_quotes(array->name);
        builder->add_source(*array, *source, layout_.writers);
      }
      if (file > 0) files[file] = builder->suspend();
    }
    if (words_in_lists > 0) builder->add_lists(words_in_lists);
    for (PlannedArray& array : layout_.arrays) {
      subject = in_quotes(array.name);
      builder->add_array(array, layout_.data_folder);
    }
    subject = "the dimensions";
    builder->add_dimensions(layout_.arrays);
    return files;
  }

  FileLayout& layout_;
};

}  // namespace
}  // namespace hdf5

std::vector<FileFrame> lay_out_hdf5(FileLayout& layout, const Attributes& attributes) {
  hdf5::require_allowed_size(layout, attributes);
  const hdf5::Scope scope;
  hdf5::LayoutPass work(layout);
  try {
    return work.frames(attributes);
  } catch (const hdf5::Failure& failure) {
    for (const int code : {EMFILE, ENFILE, ENOLCK, EIO, ENOSPC}) {
      if (failure.system_error == code)
        fail_system(ErrorKind::io, code, "cannot lay out an HDF5 file");
    }
    fail(ErrorKind::invalid_argument, "libhdf5 refuses {}: {}", work.subject, failure.cause);
  }
}

std::vector<std::uint64_t> place_chunks(std::span<FileFrame> frames, FileLayout& layout,
                                        std::span<const std::uint64_t> compressed_bytes) {
  const Writers& writers = layout.writers;
  std::vector<std::uint64_t> ends(writers.count);
  const auto for_each_plain_chunked = [&](const auto& visit) {
    for (PlannedArray& array : layout.arrays) {
      const auto& chunk = array.datasets.front().chunk;
      if (!chunk || array.is_compressed) continue;
      const unsigned outer = array.outer_axis();
      for (StoredBox& stored : array.boxes) {
        const std::uint64_t rows = stored.box.extents[outer];
        visit(stored, stored.size / rows * round_up(rows, (*chunk)[outer]));
      }
    }
  };
  for_each_plain_chunked([&](StoredBox& stored, std::uint64_t bytes) {
    stored.offset = round_up(ends[stored.writer], bytes >= 64 * kib ? page_size() : 16);
    ends[stored.writer] = stored.offset + bytes;
  });
  std::vector<std::uint64_t> starts(writers.count);
  for (unsigned writer = 0; writer < writers.count; ++writer) {
    std::uint64_t& size = frames[writers.file_of(writer)].size;
    const std::uint64_t plain = round_up(ends[writer], page_size());
    const std::uint64_t bytes = plain + round_up(compressed_bytes[writer], page_size());
    starts[writer] = round_up(size, writers.alignment_for(bytes));
    ends[writer] = starts[writer] + plain;
    if (bytes > 0) size = starts[writer] + bytes;
  }
  for_each_plain_chunked(
      [&](StoredBox& stored, std::uint64_t /*bytes*/) { stored.offset += starts[stored.writer]; });
  // The chunk indexes follow, on a page of their own.
  for (FileFrame& frame : frames) {
    if (writers.count > 1) frame.size = round_up(frame.size, page_size());
  }
  return ends;
}

}  // namespace sluice::detail
