// libhdf5 makes the file in memory, with a hole for the values of each dataset. What it has written
// around the holes is the frame.

#include <sys/mman.h>
#include <sys/resource.h>

#include "drive/drive.hpp"
#include "formats/formats.hpp"
#include "formats/hdf5/attributes.hpp"
#include "formats/hdf5/own_parts.hpp"
#include "formats/hdf5/spaces.hpp"
#include "formats/hdf5/types.hpp"

namespace sluice::detail {
namespace hdf5 {
namespace {

/// With no times in it, a file has the same bytes whenever it is written.
Id without_times(hid_t kind) {
  Id creation(H5Pcreate(kind));
  ok(H5Pset_obj_track_times(creation, false));
  return creation;
}

class Builder {
 public:
  /// With a `kept` layout it goes on from there.
  Builder(std::size_t ranks, const KeptLayout* kept)
      : ranks_(ranks), file_(open_file(kept)), holes_(kept ? kept->holes : std::vector<Extent>()) {
    ok(H5Pset_char_encoding(links_, H5T_CSET_UTF8));
    ok(H5Pset_alloc_time(as_hole_, H5D_ALLOC_TIME_EARLY));
    ok(H5Pset_fill_time(as_hole_, H5D_FILL_TIME_NEVER));
  }

  void add_own_parts(std::span<PlannedArray> arrays) {
    const Id group(
        H5Gcreate2(file_, std::string(sluice_group).c_str(), H5P_DEFAULT, as_group_, H5P_DEFAULT));
    write_words(group, version_attribute, {&format_version, 1});
    std::uint64_t count = 0;
    for (std::size_t rank = 0; rank < ranks_; ++rank) {
      // Ranks on different hosts must not write to one page.
      count = round_up(count, page_size() / sizeof count);
      for (PlannedArray& array : arrays) {
        StoredBox& stored = array.boxes[rank];
        stored.checksums = {count * sizeof count, stored.chunk_extents
                                                      ? stored.checksums->block_bytes
                                                      : hdf5_block_bytes};
        count += stored.blocks(array.element_bytes()).count() + stored.chunk_count();
      }
    }
    table_offset_ = note_hole(add_words(checksums_dataset, count));
  }

  void add(PlannedArray& array) {
    if (!types_.contains(array.type)) types_.emplace(array.type, type_for(array.type));
    add_groups_above(array.name);
    const hid_t type = types_.at(array.type);
    const std::size_t rank = array.shape.size();
    const auto whole = std::ranges::find(array.boxes, array.box(), &StoredBox::box);
    if (whole != array.boxes.end()) return add_box(array.name, type, rank, *whole);
    const Id space = space_with(array.box().extents, rank);
    const Id mappings = without_times(H5P_DATASET_CREATE);
    for (StoredBox& stored : array.boxes) {
      if (stored.box.count() == 0) continue;
      const std::string name = fmt::format("{}{}", box_prefix, boxes_named_++);
      add_box(name, type, rank, stored);
      select_box(space, stored.box, rank);
      ok(H5Pset_virtual(mappings, space, ".", name.c_str(), space_with(stored.box.extents, rank)));
    }
    ok(H5Sselect_all(space));
    const Id joined(
        H5Dcreate2(file_, array.name.c_str(), type, space, links_, mappings, H5P_DEFAULT));
  }

  /// Returns the frame and the holes.
  KeptLayout close(const Attributes& attributes) {
    add_text_checksums(write_attributes(file_, attributes));
    ok(H5Fclose(file_.release()));
    std::ranges::sort(holes_, {}, &Extent::offset);
    FileFrame frame{static_cast<std::uint64_t>(lseek(scratch_.get(), 0, SEEK_END))};
    std::uint64_t start = 0;
    for (const Extent hole : holes_) {
      take_metadata({start, hole.offset - start}, frame);
      start = hole.end();
    }
    take_metadata({start, frame.size - start}, frame);
    return {{}, std::move(frame), std::move(holes_)};
  }

 private:
  void move_metadata(Direction direction, const std::string& bytes, std::uint64_t offset) const {
    auto* memory = reinterpret_cast<std::byte*>(const_cast<char*>(bytes.data()));
    move_by_calls(scratch_.get(), "the metadata of a new HDF5 file",
                  {direction, memory, bytes.size(), offset});
  }

  void take_metadata(Extent range, FileFrame& frame) const {
    std::string bytes(range.size, '\0');
    move_metadata(Direction::read, bytes, range.offset);
    // Zeros before it are padding, in the last page of somebody's values.
    const std::size_t first = bytes.find_first_not_of('\0');
    if (first != std::string::npos) frame.metadata[range.offset + first] = bytes.substr(first);
  }

  Id open_file(const KeptLayout* kept) const {
    if (!scratch_ || (kept && ftruncate(scratch_.get(), static_cast<off_t>(kept->frame.size)) != 0))
      fail_system(ErrorKind::io, errno, "cannot lay out an HDF5 file");
    const Id access(H5Pcreate(H5P_FILE_ACCESS));
    // The default driver wants a file with a real name.
    ok(H5Pset_fapl_stdio(access));
    ok(H5Pset_file_locking(access, false, true));
    // From this version on, the metadata has checksums.
    ok(H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110));
    ok(H5Pset_alignment(access, ranks_ > 1 ? 1 : 64 * kib, page_size()));
    const std::string name = scratch_.proc_path();
    if (kept == nullptr)
      return Id(H5Fcreate(name.c_str(), H5F_ACC_TRUNC, without_times(H5P_FILE_CREATE), access));
    for (const auto& [offset, bytes] : kept->frame.metadata)
      move_metadata(Direction::write, bytes, offset);
    return Id(H5Fopen(name.c_str(), H5F_ACC_RDWR, access));
  }

  std::uint64_t note_hole(hid_t dataset) {
    const std::uint64_t bytes = H5Dget_storage_size(dataset);
    return bytes == 0 ? 0 : holes_.emplace_back(Extent{H5Dget_offset(dataset), bytes}).offset;
  }

  Id add_words(const char* name, std::uint64_t count) {
    const Id space = space_with(padded({&count, 1}, 1), 1);
    return Id(H5Dcreate2(file_, name, H5T_STD_U64LE, space, links_, as_hole_, H5P_DEFAULT));
  }

  void add_text_checksums(std::span<const TextChecksum> texts) {
    if (texts.empty()) return;
    const Id list = add_words(texts_dataset, texts.size_bytes() / sizeof(std::uint64_t));
    ok(H5Dwrite(list, H5T_STD_U64LE, H5S_ALL, H5S_ALL, H5P_DEFAULT, texts.data()));
    const std::array<std::uint64_t, 2> noted{H5Dget_offset(list),
                                             checksum(texts.data(), texts.size_bytes())};
    write_words(list, checksums_attribute, noted);
    // While this text stays behind the others in the heap, libhdf5 gives none of their references
    // to a text that replaces them.
    Attributes last;
    last.set("about", "checksums of the root group's texts");
    (void)write_attributes(list, last);
  }

  /// libhdf5 could make them along with a dataset, but would note the time in them.
  void add_groups_above(const std::string& name) {
    const std::size_t last = name.rfind('/');
    if (last == std::string::npos || !groups_.insert(name.substr(0, last)).second) return;
    std::optional<Id> parent;
    for (std::size_t start = 0, end = 0; start < last; start = end + 1) {
      end = name.find('/', start);
      const std::string part = name.substr(start, end - start);
      const hid_t in = parent ? *parent : file_;
      parent.emplace(ok(H5Lexists(in, part.c_str(), H5P_DEFAULT)) > 0
                         ? H5Gopen2(in, part.c_str(), H5P_DEFAULT)
                         : H5Gcreate2(in, part.c_str(), links_, as_group_, H5P_DEFAULT));
    }
  }

  static Id as_chunks(const Index& extents, std::size_t rank) {
    Id creation = without_times(H5P_DATASET_CREATE);
    ok(H5Pset_chunk(creation, static_cast<int>(rank), last_of(extents, rank).data()));
    ok(H5Pset_shuffle(creation));
    // The level only matters to a program that adds to the dataset.
    ok(H5Pset_deflate(creation, 1));
    return creation;
  }

  void add_box(const std::string& name, hid_t type, std::size_t rank, StoredBox& stored) {
    const Id creation =
        stored.chunk_extents ? as_chunks(*stored.chunk_extents, rank) : Id(H5Pcopy(as_hole_));
    const Id dataset(H5Dcreate2(file_, name.c_str(), type, space_with(stored.box.extents, rank),
                                links_, creation, H5P_DEFAULT));
    stored.offset =
        stored.chunk_extents ? examine(dataset, ".", H5P_DEFAULT).address : note_hole(dataset);
    write_words(dataset, checksums_attribute,
                std::bit_cast<std::array<std::uint64_t, 3>>(ChecksumsAttribute{
                    stored.offset, stored.checksums->offset / sizeof stored.offset,
                    stored.checksums->block_bytes}));
    stored.checksums->offset += table_offset_;
  }

  std::size_t ranks_;
  const Descriptor scratch_{memfd_create("sluice-hdf5", MFD_CLOEXEC)};
  Id file_;
  Id links_{H5Pcreate(H5P_LINK_CREATE)};
  Id as_hole_ = without_times(H5P_DATASET_CREATE);
  Id as_group_ = without_times(H5P_GROUP_CREATE);
  std::set<std::string> groups_;
  std::map<ValueType, Id> types_;
  std::uint64_t table_offset_ = 0;
  std::uint64_t boxes_named_ = 0;
  std::vector<Extent> holes_;
};

/// The limit holds for the file in memory too, and Linux kills a process that passes it.
void require_allowed_size(std::span<const PlannedArray> arrays, const Attributes& attributes) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return;
  const std::uint64_t for_each_thing = 4 * page_size();
  std::uint64_t most = 5 * for_each_thing;
  for (const PlannedArray& array : arrays) {
    const std::uint64_t bytes = array.box().count() * array.element_bytes();
    most += (array.is_compressed ? 0 : bytes) + bytes / 256 +
            (array.boxes.size() + array.name.size() / 2) * for_each_thing;
  }
  for (const auto& [name, value] : attributes.all()) {
    const std::size_t text_bytes = attribute_text(value).size();
    // A number in a vector has 8 bytes, and 3 letters or more.
    const bool is_text = std::holds_alternative<std::string>(value);
    most += for_each_thing + 2 * name.size() + (is_text ? 2 : 3) * text_bytes;
  }
  if (most > limit.rlim_cur) {
    fail_system(ErrorKind::io, EFBIG,
                "cannot write up to {} bytes, past the {} that 'ulimit -f' allows", most,
                limit.rlim_cur);
  }
}

bool has_same_datasets(std::span<const PlannedArray> arrays, const KeptLayout& kept) {
  return kept.frame.size > 0 &&
         std::ranges::equal(arrays, kept.arrays, [](const auto& one, const auto& other) {
           return static_cast<const ArrayHeading&>(one) == other &&
                  std::ranges::equal(one.boxes, other.boxes, {}, &StoredBox::box, &StoredBox::box);
         });
}

}  // namespace
}  // namespace hdf5

FileFrame lay_out_hdf5(std::span<PlannedArray> arrays, const Attributes& attributes,
                       KeptLayout* kept) {
  hdf5::require_allowed_size(arrays, attributes);
  const hdf5::Scope scope;
  const std::size_t ranks = arrays.empty() ? 1 : arrays.front().boxes.size();
  FileFrame frame;
  std::string subject = "the file";
  try {
    std::optional<hdf5::Builder> builder;
    if (kept != nullptr && hdf5::has_same_datasets(arrays, *kept)) {
      std::ranges::copy(kept->arrays, arrays.begin());
    } else {
      builder.emplace(ranks, nullptr).add_own_parts(arrays);
      for (PlannedArray& array : arrays) {
        subject = in_quotes(array.name);
        builder->add(array);
      }
      if (kept != nullptr) (*kept = builder->close({})).arrays.assign(arrays.begin(), arrays.end());
    }
    subject = "the attributes";
    if (kept != nullptr) builder.emplace(ranks, kept);
    frame = builder->close(attributes).frame;
  } catch (const hdf5::Failure& failure) {
    for (const int code : {EMFILE, ENFILE, ENOLCK, EIO, ENOSPC}) {
      if (failure.system_error == code)
        fail_system(ErrorKind::io, code, "cannot lay out an HDF5 file");
    }
    fail(ErrorKind::invalid_argument, "libhdf5 refuses {}: {}", subject, failure.cause);
  }
  if (std::ranges::none_of(arrays, &PlannedArray::has_chunks)) finish_hdf5(frame, arrays);
  return frame;
}

}  // namespace sluice::detail
