// Finds the datasets of an HDF5 file, and for each either the place of its values or a decoder.

#include "formats/formats.hpp"
#include "formats/hdf5/attributes.hpp"
#include "formats/hdf5/decoder.hpp"
#include "formats/hdf5/open.hpp"
#include "formats/hdf5/own_parts.hpp"
#include "formats/hdf5/spaces.hpp"
#include "formats/hdf5/types.hpp"

namespace sluice::detail {
namespace hdf5 {
namespace {

std::vector<hsize_t> extents_in(hid_t space) {
  std::vector<hsize_t> extents(static_cast<std::size_t>(ok(H5Sget_simple_extent_ndims(space))));
  ok(H5Sget_simple_extent_dims(space, extents.data(), nullptr));
  return extents;
}

/// Where the values lie back to back, if they do.
std::optional<Extent> plain_extent(hid_t dataset) {
  const Id creation(H5Dget_create_plist(dataset));
  H5D_space_status_t status{};
  if (H5Pget_layout(creation) != H5D_CONTIGUOUS) return std::nullopt;
  // Behind a user block, the offset of a dataset that has no place yet looks like a real one.
  ok(H5Dget_space_status(dataset, &status));
  if (status != H5D_SPACE_STATUS_ALLOCATED) return std::nullopt;
  return Extent{H5Dget_offset(dataset), H5Dget_storage_size(dataset)};
}

template <class Getter>
std::string mapping_name(const Getter& get, hid_t creation, std::size_t mapping) {
  std::string name(static_cast<std::size_t>(ok(get(creation, mapping, nullptr, 0))), '\0');
  ok(get(creation, mapping, name.data(), name.size() + 1));
  return name;
}

std::size_t mapping_count(hid_t creation) {
  std::size_t count = 0;
  ok(H5Pget_virtual_count(creation, &count));
  return count;
}

std::set<std::string> source_files(hid_t creation) {
  std::set<std::string> names;
  for (std::size_t mapping = mapping_count(creation); mapping-- > 0;)
    names.insert(mapping_name(H5Pget_virtual_filename, creation, mapping));
  names.erase(".");
  return names;
}

class Describer {
 public:
  explicit Describer(std::shared_ptr<const OpenFile> file) : file_(std::move(file)), hdf5_(*file_) {
    find_checksums();
  }

  /// Nothing if the name leads to no dataset.
  [[nodiscard]] std::optional<ArrayDescription> describe_one(const std::string& name,
                                                             H5L_type_t kind) const {
    ArrayDescription array(file_, name);
    if (kind != H5L_TYPE_HARD && kind != H5L_TYPE_SOFT) {
      array.refuse("is a link to another file; open that one");
      return array;
    }
    try {
      const Id object = hdf5_.open(name);
      if (H5Iget_type(object) != H5I_DATASET) return std::nullopt;
      describe_dataset(array, object);
    } catch (const Failure& failure) {
      failure.throw_if_circumstantial("read " + array.title());
      // A soft link may lead nowhere.
      if (kind == H5L_TYPE_SOFT) return std::nullopt;
      array.refuse("is damaged, or needs a newer libhdf5: " + failure.cause,
                   ErrorKind::wrong_bytes);
    }
    return array;
  }

  [[nodiscard]] FileContents describe_all() const {
    FileContents contents;
    for (const auto& [name, kind] : links()) {
      if (name == sluice_group || name.starts_with(std::string(sluice_group) + "/")) continue;
      if (auto array = describe_one(name, kind)) contents.add(std::move(*array));
    }
    contents.attributes = read_attributes(hdf5_.root());
    return contents;
  }

 private:
  using Links = std::vector<std::pair<std::string, H5L_type_t>>;

  [[nodiscard]] Links links() const {
    Links found;
    const auto note = [](hid_t, const char* name, const H5L_info_t* link, void* all) noexcept {
      static_cast<Links*>(all)->emplace_back(name, link->type);
      return static_cast<Links*>(all)->size() > 2 * max_arrays ? 1 : 0;
    };
    ok(H5Lvisit(hdf5_.root(), H5_INDEX_NAME, H5_ITER_NATIVE, note, &found));
    require_at_most("the number of links in an HDF5 file", found.size(), 2 * max_arrays);
    return found;
  }

  void find_checksums() {
    const std::string group(sluice_group);
    std::uint64_t version = 0;
    if (!hdf5_.has(group) || !read_words(hdf5_.open(group), version_attribute, {&version, 1}))
      return;
    if (version > format_version) {
      fail(ErrorKind::unavailable, "{} has version {} of Sluice's format, and this Sluice knows {}",
           file_->name(), version, format_version);
    }
    if (hdf5_.has(checksums_dataset)) table_ = plain_extent(hdf5_.open(checksums_dataset));
  }

  void describe_dataset(ArrayDescription& array, hid_t dataset) const {
    const Id space(H5Dget_space(dataset));
    const Id type(H5Dget_type(dataset));
    const Id creation(H5Dget_create_plist(dataset));
    const std::vector<hsize_t> extents = extents_in(space);
    array.shape.assign(extents.begin(), extents.end());
    auto recognised = recognise(type);
    auto* known = std::get_if<KnownType>(&recognised);
    if (known == nullptr) {
      return array.refuse(fmt::format("holds {}, and Sluice reads only arrays of numbers",
                                      std::get<std::string>(recognised)));
    }
    if (!extents.empty()) array.shape.back() *= facts_of(known->type).values_in_cell();
    const std::uint64_t bytes = array.set_values(known->type, array.shape);
    if (H5Sget_simple_extent_type(space) == H5S_NULL) array.refuse("has no shape and no values");
    // Those could be any files of the user's.
    if (ok(H5Pget_external_count(creation)) > 0)
      array.refuse("has its values in other files, which Sluice does not open");
    if (array.refusal || bytes == 0) return;
    if (ok(H5Tequal(type, known->in_memory)) > 0) {
      if (const auto box = box_of(dataset, array.cells(), array)) array.boxes = {*box};
      if (H5Pget_layout(creation) == H5D_VIRTUAL)
        array.boxes = boxes_of_ranks(creation, type, array);
    }
    if (array.boxes.empty()) array.decoder = std::make_shared<DatasetDecoder>(array, creation);
    if (H5Pget_layout(creation) == H5D_VIRTUAL) array.other_files = source_files(creation);
  }

  [[nodiscard]] std::optional<StoredBox> box_of(hid_t dataset, const Cells& cells,
                                                const ArrayDescription& array) const {
    const auto extent = plain_extent(dataset);
    if (!extent || extent->size != cells.count() * array.cell_bytes()) return std::nullopt;
    file_->require_inside(*extent, in_quotes(array.name));
    StoredBox box{cells, extent->offset};
    std::array<std::uint64_t, 3> words{};
    if (!table_ || !read_words(dataset, checksums_attribute, words)) return box;
    const auto noted = std::bit_cast<ChecksumsAttribute>(words);
    const std::uint64_t held = table_->size / sizeof noted.first;
    if (noted.values_offset == box.offset && noted.first <= held && noted.block_bytes <= mib &&
        Blocks(cells.extents, array.cell_bytes(), noted.block_bytes).count() <= held - noted.first)
      box.checksums = {table_->offset + noted.first * sizeof noted.first, noted.block_bytes};
    return box;
  }

  /// Nothing unless the virtual dataset is as Sluice makes them.
  [[nodiscard]] std::vector<StoredBox> boxes_of_ranks(hid_t creation, hid_t type,
                                                      const ArrayDescription& array) const {
    const std::size_t count = mapping_count(creation);
    std::vector<StoredBox> boxes;
    std::uint64_t covered = 0;
    for (std::size_t mapping = 0; mapping < count; ++mapping) {
      const std::string source = mapping_name(H5Pget_virtual_dsetname, creation, mapping);
      if (!source.starts_with(box_prefix) ||
          mapping_name(H5Pget_virtual_filename, creation, mapping) != ".")
        return {};
      const Id dataset = hdf5_.open(source);
      std::vector<hsize_t> first(H5S_MAX_RANK);
      std::vector<hsize_t> last(H5S_MAX_RANK);
      ok(H5Sget_select_bounds(Id(H5Pget_virtual_vspace(creation, mapping)), first.data(),
                              last.data()));
      first.resize(array.shape.size());
      const std::vector<hsize_t> extents = extents_in(Id(H5Dget_space(dataset)));
      if (extents.size() != first.size() || H5Tequal(Id(H5Dget_type(dataset)), type) <= 0)
        return {};
      const Cells cells{padded_index(first, 0), padded_index(extents, 1)};
      const auto box = box_of(dataset, cells, array);
      if (!box || cells.within(array.cells()) != cells) return {};
      covered += boxes.emplace_back(*box).cells.count();
    }
    return covered == array.cells().count() ? boxes : std::vector<StoredBox>();
  }

  std::shared_ptr<const OpenFile> file_;
  Reopened hdf5_;
  std::optional<Extent> table_;
};

template <class Use>
auto with_describer(const std::shared_ptr<const OpenFile>& file, const Use& use) {
  const Scope scope;
  try {
    return use(Describer(file));
  } catch (const Failure& failure) {
    failure.throw_if_circumstantial("open " + file->name());
    const bool is_cut = failure.cause.find("truncated file") != std::string::npos;
    fail(ErrorKind::wrong_bytes, "{} is {}: {}", file->name(),
         is_cut ? "cut off" : "damaged, or needs a newer libhdf5", failure.cause);
  }
}

}  // namespace
}  // namespace hdf5

FileContents describe_hdf5(const std::shared_ptr<const OpenFile>& file) {
  using hdf5::Describer;
  hdf5::require_unbroken_seal(*file);
  FileContents contents =
      hdf5::with_describer(file, [](const Describer& all) { return all.describe_all(); });
  // A group is listed once, however many links lead to it.
  contents.find_unlisted = [file](const std::string& name) -> std::optional<ArrayDescription> {
    if (name.find('\0') != std::string::npos) return std::nullopt;
    file->require_unchanged();
    return hdf5::with_describer(
        file, [&](const Describer& one) { return one.describe_one(name, H5L_TYPE_SOFT); });
  };
  return contents;
}

}  // namespace sluice::detail
