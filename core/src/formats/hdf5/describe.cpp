// Finds the datasets of an HDF5 file, and for each either the place of its values or a decoder.

#include <unordered_map>

#include "formats/formats.hpp"
#include "formats/hdf5/attributes.hpp"
#include "formats/hdf5/conventions.hpp"
#include "formats/hdf5/seal.hpp"
#include "formats/hdf5/spaces.hpp"
#include "formats/hdf5/types.hpp"
#include "formats/hdf5/virtual_dataset.hpp"

namespace sluice::detail {
namespace hdf5 {
namespace {

/// The datasets of a file, each with the path of a link to it.
struct Listing {
  explicit Listing(const Reopened& hdf5) {
    const std::string own_prefix = std::string(sluice_group) + "/";
    hdf5.for_each_dataset([&](const std::string& path, const std::optional<Object>& dataset) {
      if (!dataset)
        external_links.push_back(path);
      else if (path.starts_with(own_prefix))
        own.emplace(path, *dataset);
      else
        datasets.emplace_back(path, *dataset);
    });
  }

  std::vector<std::pair<std::string, Object>> datasets;
  std::map<std::string, Object> own;
  std::vector<std::string> external_links;
};

using ArraysByAddress = std::unordered_map<std::uint64_t, std::shared_ptr<const ArrayDescription>>;

class Describer {
 public:
  explicit Describer(std::shared_ptr<const OpenFile> file) : file_(std::move(file)) {}

  [[nodiscard]] bool is_sluices() const { return own_.exist(); }
  [[nodiscard]] Attributes attributes() const { return read_attributes(hdf5_, &own_); }

  void describe_all(FileContents& contents, ArraysByAddress& by_address) const {
    for (const auto& [path, object] : listing_.datasets) {
      if (conventions_.is_dimension(object)) continue;
      auto array = std::make_shared<const ArrayDescription>(describe_one(path, object));
      by_address.try_emplace(object.address, array);
      contents.add(std::move(array));
    }
    for (const std::string& path : listing_.external_links) {
      ArrayDescription link(file_, path);
      link.refuse("is a link to another file; open that one");
      contents.add(std::move(link));
    }
  }

 private:
  /// What is wrong with one dataset does not keep the others from being read.
  [[nodiscard]] ArrayDescription describe_one(const std::string& path, const Object& object) const {
    ArrayDescription array(file_, conventions_.name_of(path));
    try {
      describe_dataset(array, Dataset(hdf5_, object, array.title()));
    } catch (const Failure& failure) {
      refuse(array, object, error_for(failure, *file_, array.title()));
    } catch (const Error& error) {
      refuse(array, object, error);
    }
    return array;
  }

  void refuse(ArrayDescription& array, const Object& object, const Error& error) const {
    // A virtual dataset may also meet these in its sources.
    const bool is_circumstantial =
        error.kind() == ErrorKind::replaced || error.kind() == ErrorKind::io;
    if (is_circumstantial && object.mappings.empty()) throw own_copy_of(error);
    array.refusal = error;
    array.boxes.clear();
    if (error.kind() != ErrorKind::invalid_argument) return;
    const std::vector<hsize_t> extents = extents_in(Id(H5Dget_space(hdf5_.open(object))));
    array.shape.assign(extents.begin(), extents.end());
  }

  void describe_dataset(ArrayDescription& array, const Dataset& dataset) const {
    const KnownType& known = dataset.known;
    ValueType type = known.type;
    array.type_name = facts_of(type).name;
    std::optional<Mappings> mappings;
    if (dataset.layout == H5D_VIRTUAL) {
      for (const Mapping& mapping : mappings.emplace(dataset).all) {
        if (mapping.file == ".") continue;
        for (auto& place : places_of_source(*file_, mapping.file)) array.other_files.insert(place);
      }
    }
    const Index& extents = mappings ? mappings->extents : dataset.cells.extents;
    std::vector<std::uint64_t> shape(extents.end() - dataset.rank, extents.end());
    if (!is_sluices()) conventions_.apply(dataset, type, shape);
    if (!shape.empty()) shape.back() *= facts_of(type).values_in_cell();
    if (array.set_values(type, std::move(shape)) == 0 || array.refusal) return;
    if (array.cells() == dataset.cells && ok(H5Tequal(dataset.type, known.in_memory)) > 0) {
      if (const auto box = box_of(dataset.id, dataset.cells, array)) array.boxes = {*box};
      if (mappings) array.boxes = boxes_of_ranks(dataset, *mappings, array);
    }
    if (array.boxes.empty()) array.decoder = std::make_shared<DatasetDecoder>(array, dataset);
  }

  [[nodiscard]] std::optional<StoredBox> box_of(hid_t dataset, const Cells& cells,
                                                const ArrayDescription& array) const {
    const auto extent = plain_extent(dataset);
    if (!extent || extent->size != cells.count() * array.cell_bytes()) return std::nullopt;
    file_->require_inside(*extent, in_quotes(array.name));
    StoredBox box{cells, extent->offset};
    box.checksums = own_.checksums_of(dataset, box, array.cell_bytes());
    return box;
  }

  /// Nothing unless the virtual dataset is as Sluice makes them.
  [[nodiscard]] std::vector<StoredBox> boxes_of_ranks(const Dataset& joined,
                                                      const Mappings& mappings,
                                                      const ArrayDescription& array) const {
    std::vector<StoredBox> boxes;
    std::uint64_t covered = 0;
    for (const Mapping& mapping : mappings.all) {
      if (mapping.file != "." || !mapping.dataset.starts_with(box_prefix)) return {};
      const auto source = listing_.own.find(mapping.dataset.substr(1));
      if (source == listing_.own.end()) return {};
      const Id dataset = hdf5_.open(source->second);
      const Cells cells = selected_bounds(mapping.virtual_selection);
      if (extents_in(Id(H5Dget_space(dataset))) != last_of(cells.extents, joined.rank) ||
          ok(H5Tequal(Id(H5Dget_type(dataset)), joined.type)) == 0)
        return {};
      const auto box = box_of(dataset, cells, array);
      if (!box || cells.within(joined.cells) != cells) return {};
      covered += boxes.emplace_back(*box).cells.count();
    }
    return covered == joined.cells.count() ? boxes : std::vector<StoredBox>();
  }

  std::shared_ptr<const OpenFile> file_;
  Reopened hdf5_{*file_};
  Listing listing_{hdf5_};
  OwnParts own_{hdf5_};
  Conventions conventions_{hdf5_, own_.exist() ? decltype(listing_.datasets)() : listing_.datasets};
};

/// Those of another program's file are read only when they are asked for.
AttributeSource attributes_on_demand(const std::shared_ptr<const OpenFile>& file) {
  return [file, kept = std::make_shared<std::optional<Attributes>>()]() -> const Attributes& {
    while_reading(*file, file->name(), [&] {
      if (*kept) return;
      file->require_unchanged();
      *kept = read_attributes(Reopened(*file));
    });
    return **kept;
  };
}

/// A group is listed once, however many links lead to it. This finds its arrays by the others.
auto finder_of_other_paths(const std::shared_ptr<const OpenFile>& file, ArraysByAddress arrays) {
  return [file, arrays = std::move(arrays)](const std::string& name) {
    std::optional<ArrayDescription> found;
    if (name.find('\0') != std::string::npos) return found;
    file->require_unchanged();
    const auto object =
        while_reading(*file, file->name(), [&] { return Reopened(*file).find(name); });
    if (object && arrays.contains(object->address))
      found.emplace(*arrays.at(object->address)).name = name;
    return found;
  };
}

}  // namespace
}  // namespace hdf5

FileContents describe_hdf5(const std::shared_ptr<const OpenFile>& file) {
  using namespace hdf5;
  return while_reading(*file, file->name(), [&] {
    const Superblock superblock(*file);
    require_no_writer(*file, superblock);
    const Trailer trailer = check_trailer(*file, superblock);
    const Describer describer(file);
    if (describer.is_sluices() && trailer == Trailer::other_bytes)
      file->fail_damaged("its seal has been overwritten");
    FileContents contents;
    ArraysByAddress by_address;
    describer.describe_all(contents, by_address);
    contents.attributes =
        describer.is_sluices() ? fixed(describer.attributes()) : attributes_on_demand(file);
    contents.find_unlisted = finder_of_other_paths(file, std::move(by_address));
    contents.is_sealed = trailer == Trailer::seal;
    file->heed_locks();
    return contents;
  });
}

}  // namespace sluice::detail
