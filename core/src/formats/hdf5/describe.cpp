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

struct Listing {
  ArrayMap arrays;
  /// A group is listed once, however many links lead to it. This finds its arrays by the others.
  std::unordered_map<std::uint64_t, std::shared_ptr<const ArrayDescription>> by_address;
};

class Describer {
 public:
  explicit Describer(std::shared_ptr<const OpenFile> file) : file_(std::move(file)) {}

  [[nodiscard]] bool is_sluices() const { return own_.exist(); }
  [[nodiscard]] bool may_be_netcdf() const { return conventions_.may_be_netcdf(); }
  [[nodiscard]] Attributes attributes() const { return read_attributes(hdf5_, &own_); }

  [[nodiscard]] Listing describe_all() {
    const std::string own_prefix = std::string(sluice_group) + "/";
    Listing listing;
    std::vector<std::pair<std::string, Object>> datasets;
    hdf5_.for_each_dataset([&](const std::string& path, const std::optional<Object>& dataset) {
      if (path.starts_with(own_prefix)) return;
      if (dataset) return (void)datasets.emplace_back(path, *dataset);
      ArrayDescription link(file_, path);
      link.refuse("is a link to another file; open that one");
      listing.arrays.add(std::make_shared<const ArrayDescription>(std::move(link)));
    });
    conventions_.find_dimensions(datasets);
    for (const auto& [path, object] : datasets) {
      if (conventions_.is_dimension(object)) continue;
      auto array = std::make_shared<const ArrayDescription>(describe_one(path, object));
      listing.by_address.try_emplace(object.address, array);
      listing.arrays.add(std::move(array));
    }
    return listing;
  }

  /// Null if the name leads to no dataset. It reads nothing of the file's other datasets.
  [[nodiscard]] std::shared_ptr<const ArrayDescription> describe(const std::string& name) const {
    const auto object = hdf5_.find(name);
    if (!object || object->type != H5O_TYPE_DATASET) return nullptr;
    return std::make_shared<const ArrayDescription>(describe_one(name, *object));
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
    const Index& extents = mappings ? mappings->extents : dataset.box.extents;
    std::vector<std::uint64_t> shape(extents.end() - dataset.rank, extents.end());
    if (!is_sluices()) array.packing = conventions_.apply(dataset, type, shape);
    if (!shape.empty()) shape.back() *= facts_of(type).values_per_element();
    if (array.set_values(type, std::move(shape)) == 0 || array.refusal) return;
    const bool is_big_endian = is_big_endian_of(dataset.type, known.in_memory);
    if (array.box() == dataset.box &&
        (is_big_endian || ok(H5Tequal(dataset.type, known.in_memory)) > 0)) {
      if (const auto stored = stored_box_of(dataset.id, dataset.box, array))
        array.boxes = {*stored};
      if (mappings) array.boxes = boxes_of_ranks(dataset, *mappings, array);
    }
    array.is_big_endian = is_big_endian && !array.boxes.empty();
    if (array.boxes.empty()) array.decoder = std::make_shared<DatasetDecoder>(array, dataset);
  }

  [[nodiscard]] std::optional<StoredBox> stored_box_of(hid_t dataset, const IndexBox& box,
                                                       const ArrayDescription& array) const {
    const auto extent = plain_extent(dataset);
    if (!extent || extent->size != box.count() * array.element_bytes()) return std::nullopt;
    file_->require_inside(*extent, in_quotes(array.name));
    StoredBox stored{box, extent->offset, extent->size};
    stored.checksums = own_.checksums_of(dataset, stored, array.element_bytes());
    return stored;
  }

  /// Nothing unless the virtual dataset is as Sluice makes them.
  [[nodiscard]] std::vector<StoredBox> boxes_of_ranks(const Dataset& joined,
                                                      const Mappings& mappings,
                                                      const ArrayDescription& array) const {
    std::vector<StoredBox> boxes;
    std::uint64_t covered = 0;
    for (const Mapping& mapping : mappings.all) {
      if (mapping.file != "." || !mapping.dataset.starts_with(box_prefix)) return {};
      const auto source = hdf5_.find(mapping.dataset);
      if (!source) return {};
      const Id dataset = hdf5_.open(*source);
      const IndexBox box = selected_bounds(mapping.virtual_selection);
      if (extents_in(Id(H5Dget_space(dataset))) != last_of(box.extents, joined.rank) ||
          ok(H5Tequal(Id(H5Dget_type(dataset)), joined.type)) == 0)
        return {};
      const auto stored = stored_box_of(dataset, box, array);
      if (!stored || box.within(joined.box) != box) return {};
      covered += boxes.emplace_back(*stored).box.count();
    }
    return covered == joined.box.count() ? boxes : std::vector<StoredBox>();
  }

  std::shared_ptr<const OpenFile> file_;
  Reopened hdf5_{*file_};
  OwnParts own_{hdf5_};
  Conventions conventions_{hdf5_};
};

/// Of another program's file, it reads no more than it is asked for. One of Sluice's is described
/// at once, since that checks it.
class Hdf5Contents final : public FileContents {
 public:
  explicit Hdf5Contents(std::shared_ptr<const OpenFile> file) : file_(std::move(file)) {
    while_reading(*file_, file_->name(), [&] {
      const Superblock superblock(*file_);
      require_no_writer(*file_, superblock);
      trailer_ = check_trailer(*file_, superblock);
      Describer describer(file_);
      if (describer.is_sluices() && trailer_ == Trailer::other_bytes)
        file_->fail_damaged("its seal has been overwritten");
      if (describer.is_sluices()) attributes_ = describer.attributes();
      if (describer.is_sluices() || describer.may_be_netcdf()) list(describer);
    });
    file_->heed_locks();
  }

  [[nodiscard]] const ArrayMap& arrays() const override {
    if (!is_listed_) {
      in_unchanged_file([&] {
        if (Describer describer(file_); !is_listed_) list(describer);
      });
    }
    return listing_.arrays;
  }

  [[nodiscard]] std::shared_ptr<const ArrayDescription> find(
      const std::string& name) const override {
    if (name.find('\0') != std::string::npos) return nullptr;
    std::shared_ptr<const ArrayDescription> found;
    if (!is_listed_) {
      in_unchanged_file([&] {
        found = described_.named(name);
        if (!found && (found = Describer(file_).describe(name))) described_.add(found);
      });
    }
    // The listing tells a name that is missing from damage, and from a link to another file.
    if (found || (found = arrays().named(name))) return found;
    in_unchanged_file([&] {
      const auto object = Reopened(*file_).find(name);
      if (!object || !listing_.by_address.contains(object->address)) return;
      ArrayDescription renamed = *listing_.by_address.at(object->address);
      renamed.name = name;
      found = std::make_shared<const ArrayDescription>(std::move(renamed));
    });
    return found;
  }

  [[nodiscard]] const Attributes& attributes() const override {
    while_reading(*file_, file_->name(), [&] {
      if (attributes_) return;
      file_->require_current();
      attributes_ = read_attributes(Reopened(*file_));
    });
    return *attributes_;
  }

  [[nodiscard]] bool is_sealed() const override { return trailer_ == Trailer::seal; }

 private:
  void in_unchanged_file(const std::function<void()>& read) const {
    file_->require_current();
    while_reading(*file_, file_->name(), read);
  }

  void list(Describer& describer) const {
    listing_ = describer.describe_all();
    is_listed_ = true;
  }

  std::shared_ptr<const OpenFile> file_;
  Trailer trailer_ = Trailer::nothing;
  // These change only within a `Scope`, and the listing never once it is there.
  mutable std::optional<Attributes> attributes_;
  mutable ArrayMap described_;
  mutable Listing listing_;
  mutable std::atomic<bool> is_listed_ = false;
};

}  // namespace
}  // namespace hdf5

Contents describe_hdf5(const std::shared_ptr<const OpenFile>& file) {
  return std::make_shared<const hdf5::Hdf5Contents>(file);
}

}  // namespace sluice::detail
