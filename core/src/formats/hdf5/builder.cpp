#include "formats/hdf5/builder.hpp"

#include <sys/mman.h>

#include "drive/drive.hpp"
#include "formats/formats.hpp"
#include "formats/hdf5/attributes.hpp"
#include "formats/hdf5/dataset_plan.hpp"
#include "formats/hdf5/dimensions.hpp"
#include "formats/hdf5/finish.hpp"
#include "formats/hdf5/sluice_metadata.hpp"
#include "formats/hdf5/spaces.hpp"
#include "formats/hdf5/types.hpp"

namespace sluice::detail::hdf5 {

Builder::Builder(Settings settings, const LaidOutFile* kept)
    : settings_(settings),
      scratch_(memfd_create("sluice-hdf5", MFD_CLOEXEC)),
      file_(open_file(kept)) {
  ok(H5Pset_char_encoding(links_, H5T_CSET_UTF8));
  ok(H5Pset_alloc_time(as_hole_, H5D_ALLOC_TIME_EARLY));
  ok(H5Pset_fill_time(as_hole_, H5D_FILL_TIME_NEVER));
  if (kept == nullptr) return;
  holes_ = kept->holes;
  texts_ = kept->texts;
}

Id Builder::creation_of(hid_t kind) const {
  constexpr unsigned in_order = H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED;
  Id creation(H5Pcreate(kind));
  // Without timestamps, a file has the same bytes whenever it is written.
  ok(H5Pset_obj_track_times(creation, false));
  if (!settings_.is_netcdf) return creation;
  ok(H5Pset_attr_creation_order(creation, in_order));
  if (kind != H5P_DATASET_CREATE) ok(H5Pset_link_creation_order(creation, in_order));
  return creation;
}

Id Builder::open_file(const LaidOutFile* kept) const {
  if (!scratch_ || (kept && ftruncate(scratch_.get(), static_cast<off_t>(kept->frame.size)) != 0))
    fail_system(ErrorKind::io, errno, "cannot lay out an HDF5 file");
  const Id access(H5Pcreate(H5P_FILE_ACCESS));
  // The default driver needs a file with a real name, which a memfd lacks.
  ok(H5Pset_fapl_stdio(access));
  ok(H5Pset_file_locking(access, false, true));
  // From format version 1.10 on, the metadata has checksums.
  ok(H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110));
  ok(H5Pset_alignment(access, settings_.is_shared ? 1 : 64 * kib, page_size()));
  const std::string name = scratch_.proc_path();
  if (kept == nullptr) {
    const Id creation = creation_of(H5P_FILE_CREATE);
    // By default, libhdf5 would track the gap before each aligned allocation, and scan all gaps for
    // the next one.
    if (settings_.is_shared)
      ok(H5Pset_file_space_strategy(creation, H5F_FSPACE_STRATEGY_AGGR, false, 1));
    return Id(H5Fcreate(name.c_str(), H5F_ACC_TRUNC, creation, access));
  }
  for (const auto& [offset, bytes] : kept->frame.metadata)
    move_metadata(Direction::write, bytes, offset);
  return Id(H5Fopen(name.c_str(), H5F_ACC_RDWR, access));
}

std::uint64_t Builder::add_sluice_group(std::uint64_t version, std::uint64_t checksum_count) {
  const Id group(
      H5Gcreate2(file_, std::string(sluice_group).c_str(), H5P_DEFAULT, as_group_, H5P_DEFAULT));
  write_words(group, version_attribute, {&version, 1});
  return table_offset_ = note_hole(add_words(checksums_dataset, checksum_count));
}

std::uint64_t Builder::add_lists(std::uint64_t count) {
  return lists_offset_ = note_hole(add_words(lists_dataset, count));
}

hid_t Builder::type_of(const PlannedArray& array) {
  if (!types_.contains(array.type)) types_.emplace(array.type, type_for(array.type));
  return types_.at(array.type);
}

Id Builder::add_dataset(const std::string& name, hid_t type, PlannedDataset& planned,
                        bool is_compressed) {
  const Id creation = planned.chunk ? creation_of(H5P_DATASET_CREATE) : Id(H5Pcopy(as_hole_));
  if (planned.chunk) {
    ok(H5Pset_chunk(creation, static_cast<int>(planned.rank),
                    last_of(*planned.chunk, planned.rank).data()));
  }
  if (planned.chunk && is_compressed) {
    ok(H5Pset_shuffle(creation));
    // The level matters only to a program that appends to the dataset.
    ok(H5Pset_deflate(creation, 1));
  }
  Id dataset(H5Dcreate2(file_, name.c_str(), type, space_with(planned.extents, planned.rank),
                        links_, creation, H5P_DEFAULT));
  if (planned.chunk) planned.address = examine(dataset, ".", H5P_DEFAULT).address;
  return dataset;
}

void Builder::add_source(PlannedArray& array, PlannedDataset& source, const Writers& writers) {
  const Id dataset = add_dataset(source.name, type_of(array), source, array.is_compressed);
  if (!source.chunk) place_in_source(array, source, writers, note_hole(dataset));
}

Id Builder::add_virtual(const PlannedArray& array, const std::string& data_folder) {
  const std::size_t rank = array.shape.size();
  const Id space = space_with(array.box().extents, rank);
  const Id mappings = creation_of(H5P_DATASET_CREATE);
  for (const PlannedDataset& source : array.datasets) {
    const std::string file = source.file == 0 ? "." : data_file_name(data_folder, source.file);
    const Id from = space_with(source.extents, source.rank);
    for (const auto& [box, origin] : mappings_of(array, source)) {
      const std::uint64_t count = box.count();
      select_box(space, box, rank);
      select_box(from, {origin, source.chunk ? box.extents : padded({&count, 1}, 1)}, source.rank);
      ok(H5Pset_virtual(mappings, space, file.c_str(), source.name.c_str(), from));
    }
  }
  ok(H5Sselect_all(space));
  return Id(
      H5Dcreate2(file_, array.name.c_str(), type_of(array), space, links_, mappings, H5P_DEFAULT));
}

void Builder::add_array(PlannedArray& array, const std::string& data_folder) {
  add_groups_above(array.name);
  PlannedDataset& own = array.datasets.front();
  const Id dataset = array.is_virtual()
                         ? add_virtual(array, data_folder)
                         : add_dataset(array.name, type_of(array), own, array.is_compressed);
  if (array.is_listed() || settings_.is_netcdf)
    array.address = examine(dataset, ".", H5P_DEFAULT).address;
  if (array.is_listed()) {
    const ListAttribute list{array.address, lists_offset_, words_in_lists_,
                             words_in_list(array, data_folder)};
    array.list_offset = lists_offset_ + list.first * sizeof list.first;
    words_in_lists_ += list.count;
    write_words(dataset, checksums_attribute, std::bit_cast<std::array<std::uint64_t, 4>>(list));
  } else {
    StoredBox& stored = array.boxes.front();
    stored.offset = own.chunk ? own.address : note_hole(dataset);
    const ChecksumsAttribute table{
        stored.offset, (stored.checksums->offset - table_offset_) / sizeof stored.offset,
        stored.checksums->block_bytes};
    write_words(dataset, checksums_attribute, std::bit_cast<std::array<std::uint64_t, 3>>(table));
  }
  if (!array.attributes.all().empty())
    std::ranges::copy(write_attributes(dataset, array.attributes), std::back_inserter(texts_));
}

void Builder::add_dimensions(std::span<const PlannedArray> arrays) {
  if (settings_.is_netcdf) write_dimensions(file_, links_, creation_of(H5P_DATASET_CREATE), arrays);
}

LaidOutFile Builder::suspend() {
  ok(H5Fclose(file_.release()));
  std::ranges::sort(holes_, {}, &Extent::offset);
  FileFrame frame{static_cast<std::uint64_t>(lseek(scratch_.get(), 0, SEEK_END))};
  std::uint64_t start = 0;
  for (const Extent hole : holes_) {
    take_metadata({start, hole.offset - start}, frame);
    start = hole.end();
  }
  take_metadata({start, frame.size - start}, frame);
  return {std::move(frame), std::move(holes_), std::move(texts_)};
}

FileFrame Builder::close(const Attributes& attributes) {
  std::ranges::copy(write_attributes(file_, attributes), std::back_inserter(texts_));
  add_text_checksums();
  return suspend().frame;
}

void Builder::move_metadata(Direction direction, const std::string& bytes,
                            std::uint64_t offset) const {
  auto* memory = reinterpret_cast<std::byte*>(const_cast<char*>(bytes.data()));
  move_by_calls(scratch_.get(), "the metadata of a new HDF5 file",
                {direction, memory, bytes.size(), offset});
}

void Builder::take_metadata(Extent range, FileFrame& frame) const {
  std::string bytes(range.size, '\0');
  move_metadata(Direction::read, bytes, range.offset);
  // Skip leading zeros. They are padding in the last page of some rank's values.
  const std::size_t first = bytes.find_first_not_of('\0');
  if (first != std::string::npos)
    frame.metadata[range.offset + first] = std::move(bytes.erase(0, first));
}

std::uint64_t Builder::note_hole(hid_t dataset) {
  const std::uint64_t bytes = H5Dget_storage_size(dataset);
  return bytes == 0 ? 0 : holes_.emplace_back(Extent{H5Dget_offset(dataset), bytes}).offset;
}

Id Builder::add_words(const char* name, std::uint64_t count) {
  const Id space = space_with(padded({&count, 1}, 1), 1);
  return Id(H5Dcreate2(file_, name, H5T_STD_U64LE, space, links_, as_hole_, H5P_DEFAULT));
}

void Builder::add_text_checksums() {
  const std::span texts(texts_);
  if (texts.empty()) return;
  const Id list = add_words(texts_dataset, texts.size_bytes() / sizeof(std::uint64_t));
  ok(H5Dwrite(list, H5T_STD_U64LE, H5S_ALL, H5S_ALL, H5P_DEFAULT, texts.data()));
  const std::array<std::uint64_t, 2> noted{H5Dget_offset(list),
                                           checksum(texts.data(), texts.size_bytes())};
  write_words(list, checksums_attribute, noted);
  // Keep one more text after the others in the heap. While it is there, libhdf5 never reuses their
  // references for a text that replaces them.
  Attributes last;
  last.set("about", "checksums of the root group's texts");
  (void)write_attributes(list, last);
}

/// Creates the parent groups of `name`. libhdf5 could create them along with the dataset, but would
/// put timestamps in them.
void Builder::add_groups_above(const std::string& name) {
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

}  // namespace sluice::detail::hdf5
