// Finds the datasets of an HDF5 file, and gives each either the location of its values or a
// decoder.

#include <unordered_map>

#include "formats/formats.hpp"
#include "formats/hdf5/attributes.hpp"
#include "formats/hdf5/chunks.hpp"
#include "formats/hdf5/conventions.hpp"
#include "formats/hdf5/links.hpp"
#include "formats/hdf5/other_files.hpp"
#include "formats/hdf5/seal.hpp"
#include "formats/hdf5/spaces.hpp"
#include "formats/hdf5/types.hpp"
#include "formats/hdf5/virtual_dataset.hpp"

namespace sluice::detail {
namespace hdf5 {
namespace {

struct Listing {
  ArrayMap arrays;
  /// A group is listed once, even if several links lead to it. This map finds its arrays under
  /// their other names.
  std::unordered_map<std::uint64_t, std::shared_ptr<const ArrayDescription>> by_address;
};

class Describer {
 public:
  explicit Describer(std::shared_ptr<const OpenFile> file) : file_(std::move(file)) {}

  [[nodiscard]] bool is_sluices() const { return metadata_.exist(); }
  [[nodiscard]] bool may_be_netcdf() const { return conventions_.may_be_netcdf(); }
  [[nodiscard]] Attributes attributes() const {
    return read_attributes(hdf5_, hdf5_.root(), &metadata_);
  }

  [[nodiscard]] Listing describe_all(unsigned depth, const DescribeLinked& describe_linked) {
    const std::string sluice_prefix = std::string(sluice_group) + "/";
    Listing listing;
    auto [datasets, unresolved_links] = hdf5_.walk();
    std::erase_if(datasets, [&](const auto& one) { return one.first.starts_with(sluice_prefix); });
    add_linked_arrays(file_, depth, unresolved_links, describe_linked, listing.arrays);
    conventions_.find_dimensions(datasets);
    for (const auto& [path, object] : datasets) {
      if (conventions_.is_dimension(object)) continue;
      auto array = std::make_shared<const ArrayDescription>(describe_one(path, object));
      listing.by_address.try_emplace(object.address, array);
      listing.arrays.add(std::move(array));
    }
    return listing;
  }

  /// Describes one dataset without reading any other. Null if the name does not lead to a dataset.
  [[nodiscard]] std::shared_ptr<const ArrayDescription> describe(const std::string& name) const {
    const auto object = hdf5_.find(name);
    if (!object || object->type != H5O_TYPE_DATASET) return nullptr;
    return std::make_shared<const ArrayDescription>(describe_one(name, *object));
  }

 private:
  /// An error in this dataset is recorded in its description, so that the other datasets stay
  /// readable.
  [[nodiscard]] ArrayDescription describe_one(const std::string& path, const Object& object) const {
    ArrayDescription array(file_, conventions_.name_of(path));
    array.read_attributes = [file = file_, object] {
      file->require_current();
      return while_reading(*file, file->name(), [&] {
        const FileHandle hdf5(*file);
        const SluiceMetadata metadata(hdf5);
        return read_attributes(hdf5, hdf5.open(object), &metadata);
      });
    };
    try {
      describe_dataset(array, Dataset(hdf5_, object, array.title()));
    } catch (const Failure& failure) {
      refuse(array, object, error_for(failure, *file_, array.title()));
    } catch (const NoNumbers& error) {
      refuse(array, object, error);
      array.is_left_out = true;
    } catch (const Error& error) {
      refuse(array, object, error);
    }
    array.dimensions = conventions_.dimensions_of(object);
    return array;
  }

  void refuse(ArrayDescription& array, const Object& object, const Error& error) const {
    // These errors concern the whole file and are rethrown, except for a virtual dataset, where
    // they may come from a source.
    const bool concerns_whole_file =
        error.kind() == ErrorKind::replaced || error.kind() == ErrorKind::io;
    if (concerns_whole_file && object.mappings.empty()) throw deep_copy_of(error);
    array.refusal = error;
    array.boxes.clear();
    if (error.kind() != ErrorKind::invalid_argument) return;
    const std::vector<hsize_t> extents = extents_in(Id(H5Dget_space(hdf5_.open(object))));
    array.shape.assign(extents.begin(), extents.end());
  }

  void describe_dataset(ArrayDescription& array, const Dataset& dataset) const {
    const KnownType& known = dataset.known;
    ValueType type = known.type;
    array.type_name = type_info_of(type).name;
    if (describe_by_list(array, dataset)) return;
    std::optional<Mappings> mappings;
    if (dataset.layout == H5D_VIRTUAL) {
      for (const Mapping& mapping : mappings.emplace(dataset).all) {
        if (mapping.file == ".") continue;
        for (auto& place : places_of_other_file(*file_, mapping.file, source_prefix))
          array.other_files.insert(place);
      }
    }
    const Index& extents = mappings ? mappings->extents : dataset.box.extents;
    std::vector<std::uint64_t> shape(extents.end() - dataset.rank, extents.end());
    if (!is_sluices()) array.packing = conventions_.apply(dataset, type, shape);
    if (!shape.empty()) shape.back() *= type_info_of(type).values_per_element();
    if (array.set_values(type, std::move(shape)) == 0 || array.refusal) return;
    const bool is_big_endian = is_big_endian_of(dataset.type, known.in_memory);
    if (array.box() == dataset.box &&
        (is_big_endian || ok(H5Tequal(dataset.type, known.in_memory)) > 0)) {
      if (const auto stored = stored_box_of(dataset, dataset.box, array)) array.boxes = {*stored};
      if (mappings) array.boxes = boxes_of_ranks(dataset, *mappings, array);
    }
    array.index_boxes();
    array.is_big_endian = is_big_endian && !array.boxes.empty();
    array.decoder = std::make_shared<DatasetDecoder>(array, dataset);
  }

  [[nodiscard]] bool describe_by_list(ArrayDescription& array, const Dataset& dataset) const {
    if (!is_sluices() || (dataset.layout != H5D_VIRTUAL && dataset.layout != H5D_CHUNKED))
      return false;
    std::vector<std::uint64_t> shape(dataset.box.extents.end() - dataset.rank,
                                     dataset.box.extents.end());
    if (!shape.empty()) shape.back() *= type_info_of(dataset.known.type).values_per_element();
    if (array.set_values(dataset.known.type, std::move(shape)) == 0 || array.refusal ||
        !metadata_.take_listed_boxes(dataset.id, dataset.object, array))
      return false;
    array.decoder = std::make_shared<DatasetDecoder>(array, dataset);
    return true;
  }

  [[nodiscard]] std::optional<StoredBox> stored_box_of(const Dataset& dataset, const IndexBox& box,
                                                       const ArrayDescription& array) const {
    if (dataset.layout == H5D_CHUNKED) return chunked_box_of(dataset, box, array);
    const auto extent = plain_extent(dataset.id);
    if (!extent || extent->size != box.count() * array.element_bytes()) return std::nullopt;
    file_->require_inside(*extent, in_quotes(array.name));
    StoredBox stored{box, extent->offset, extent->size};
    stored.checksums = metadata_.checksums_of(dataset.id, stored, array.element_bytes());
    return stored;
  }

  [[nodiscard]] std::optional<StoredBox> chunked_box_of(const Dataset& dataset, const IndexBox& box,
                                                        const ArrayDescription& array) const {
    const auto chunks = std::make_shared<Chunks>(dataset);
    if (!chunks->can_use_pipeline()) return std::nullopt;
    StoredBox stored = array.stored_box(box, dataset.object.address);
    stored.chunk_extents = chunks->extents;
    stored.grid = chunks;
    stored.checksums = metadata_.checksums_of(dataset.id, stored, array.element_bytes());
    if (stored.checksums) chunks->use_side_indexes(stored.side_index_list(array.element_bytes()));
    return stored;
  }

  /// The boxes of a virtual dataset that several ranks wrote in version 1 of Sluice's format. Empty
  /// for any other dataset.
  [[nodiscard]] std::vector<StoredBox> boxes_of_ranks(const Dataset& joined,
                                                      const Mappings& mappings,
                                                      const ArrayDescription& array) const {
    std::vector<StoredBox> boxes;
    std::uint64_t covered = 0;
    for (const Mapping& mapping : mappings.all) {
      if (mapping.file != "." || !mapping.dataset.starts_with(box_prefix)) return {};
      const auto source = hdf5_.find(mapping.dataset);
      if (!source || source->type != H5O_TYPE_DATASET) return {};
      const Dataset dataset(hdf5_, *source, joined.title);
      const IndexBox box = selected_bounds(mapping.virtual_selection);
      if (dataset.rank != joined.rank || dataset.box.extents != box.extents ||
          ok(H5Tequal(dataset.type, joined.type)) == 0)
        return {};
      const auto stored = stored_box_of(dataset, box, array);
      if (!stored || box.within(joined.box) != box) return {};
      covered += boxes.emplace_back(*stored).box.count();
    }
    return covered == joined.box.count() ? boxes : std::vector<StoredBox>();
  }

  std::shared_ptr<const OpenFile> file_;
  FileHandle hdf5_{*file_};
  SluiceMetadata metadata_{hdf5_};
  Conventions conventions_{hdf5_};
};

/// The contents of an HDF5 file. Another program's file is read lazily. A file that Sluice wrote is
/// described at once, because that verifies its metadata.
class Hdf5Contents final : public FileContents {
 public:
  /// `depth` is the number of external links that led to the file.
  Hdf5Contents(std::shared_ptr<const OpenFile> file, unsigned depth)
      : file_(std::move(file)), depth_(depth) {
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
    file_->enable_lock_checks();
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
    // The full listing distinguishes a missing name from damage, and includes arrays in other
    // files.
    if (found || (found = arrays().named(name))) return found;
    in_unchanged_file([&] {
      const auto object = FileHandle(*file_).find(name);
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
      const FileHandle hdf5(*file_);
      attributes_ = read_attributes(hdf5, hdf5.root());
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
    listing_ =
        describer.describe_all(depth_, [](std::shared_ptr<const OpenFile> linked, unsigned depth) {
          return std::make_shared<const Hdf5Contents>(std::move(linked), depth);
        });
    is_listed_ = true;
  }

  std::shared_ptr<const OpenFile> file_;
  unsigned depth_;
  Trailer trailer_ = Trailer::nothing;
  // These members change only within a `Scope`. `listing_` never changes once `is_listed_` is set.
  mutable std::optional<Attributes> attributes_;
  mutable ArrayMap described_;
  mutable Listing listing_;
  mutable std::atomic<bool> is_listed_ = false;
};

}  // namespace
}  // namespace hdf5

Contents describe_hdf5(const std::shared_ptr<const OpenFile>& file) {
  return std::make_shared<const hdf5::Hdf5Contents>(file, 0);
}

}  // namespace sluice::detail
