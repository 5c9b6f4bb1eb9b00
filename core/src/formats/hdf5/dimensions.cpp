#include "formats/hdf5/dimensions.hpp"

#include "formats/hdf5/attributes.hpp"
#include "formats/hdf5/open.hpp"
#include "formats/hdf5/spaces.hpp"

namespace sluice::detail::hdf5 {
namespace {

struct Dimension {
  int id;
  hsize_t length;
  const PlannedArray* first_user;
  const PlannedArray* coordinate = nullptr;
  hobj_ref_t address = 0;
  std::vector<Attachment> attachments{};
};
using Dimensions = std::map<std::string, Dimension>;

void note_coordinate(Dimensions& dimensions, const PlannedArray& array) {
  const std::string first_part = array.name.substr(0, array.name.find('/'));
  const auto found = dimensions.find(first_part);
  if (found == dimensions.end()) return;
  Dimension& dimension = found->second;
  if (array.name != first_part || array.shape != std::vector<std::uint64_t>{dimension.length} ||
      !(array.dimensions.empty() || array.dimensions.front() == array.name)) {
    fail(ErrorKind::invalid_argument,
         "{} names a dimension of {}, of length {}, so only its coordinate can have that name; {} "
         "has the shape {}",
         in_quotes(first_part), in_quotes(dimension.first_user->name), dimension.length,
         in_quotes(array.name), shape_text(array.shape));
  }
  dimension.coordinate = &array;
  dimension.address = array.address;
}

Dimensions dimensions_of(std::span<const PlannedArray> arrays) {
  Dimensions all;
  for (const PlannedArray& array : arrays) {
    for (std::size_t axis = 0; axis < array.dimensions.size(); ++axis) {
      const std::string& name = array.dimensions[axis];
      const hsize_t length = array.box().extents[max_rank - array.shape.size() + axis];
      Dimension& dimension =
          all.try_emplace(name, Dimension{static_cast<int>(all.size()), length, &array})
              .first->second;
      if (dimension.length != length) {
        fail(ErrorKind::invalid_argument, "the dimension {} has the length {} in {}, and {} in {}",
             in_quotes(name), dimension.length, in_quotes(dimension.first_user->name), length,
             in_quotes(array.name));
      }
      if (name != array.name)
        dimension.attachments.push_back({array.address, static_cast<int>(axis)});
    }
  }
  for (const PlannedArray& array : arrays) note_coordinate(all, array);
  return all;
}

template <class Element>
void write_list(hid_t object, const char* name, hid_t type, const std::vector<Element>& list) {
  const hsize_t count = list.size();
  if (count > 0)
    write_attribute(object, name, type, Id(H5Screate_simple(1, &count, nullptr)), list.data());
}

void write_fixed_text(hid_t object, const char* name, const std::string& text) {
  const Id type(H5Tcopy(H5T_C_S1));
  ok(H5Tset_size(type, text.size() + 1));
  write_attribute(object, name, type, Id(H5Screate(H5S_SCALAR)), text.c_str());
}

}  // namespace

void write_dimensions(hid_t file, hid_t links, hid_t creation,
                      std::span<const PlannedArray> arrays) {
  Dimensions dimensions = dimensions_of(arrays);
  for (auto& [name, dimension] : dimensions) {
    const Id space(H5Screate_simple(1, &dimension.length, nullptr));
    const Id scale(
        dimension.coordinate != nullptr
            ? H5Dopen2(file, name.c_str(), H5P_DEFAULT)
            : H5Dcreate2(file, name.c_str(), H5T_IEEE_F32BE, space, links, creation, H5P_DEFAULT));
    dimension.address = examine(scale, ".", H5P_DEFAULT).address;
    write_fixed_text(scale, "CLASS", "DIMENSION_SCALE");
    write_fixed_text(
        scale, "NAME",
        dimension.coordinate != nullptr
            ? name
            : fmt::format("{} not a netCDF variable.{:10}", bare_dimension_mark, dimension.length));
    write_attribute(scale, "_Netcdf4Dimid", H5T_NATIVE_INT, Id(H5Screate(H5S_SCALAR)),
                    &dimension.id);
    write_list(scale, "REFERENCE_LIST", attachment_type(), dimension.attachments);
  }
  for (const PlannedArray& array : arrays) {
    if (array.dimensions.empty() || dimensions.contains(array.name)) continue;
    std::vector<hvl_t> scales;
    std::vector<int> ids;
    for (const std::string& name : array.dimensions) {
      scales.push_back({1, &dimensions.at(name).address});
      ids.push_back(dimensions.at(name).id);
    }
    const Id dataset(H5Dopen2(file, array.name.c_str(), H5P_DEFAULT));
    write_list(dataset, "DIMENSION_LIST", Id(H5Tvlen_create(H5T_STD_REF_OBJ)), scales);
    write_list(dataset, "_Netcdf4Coordinates", H5T_NATIVE_INT, ids);
  }
}

Id attachment_type() {
  Id type(H5Tcreate(H5T_COMPOUND, sizeof(Attachment)));
  ok(H5Tinsert(type, "dataset", offsetof(Attachment, address), H5T_STD_REF_OBJ));
  ok(H5Tinsert(type, "dimension", offsetof(Attachment, axis), H5T_NATIVE_INT));
  return type;
}

}  // namespace sluice::detail::hdf5
