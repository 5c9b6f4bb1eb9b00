#include "formats/hdf5/conventions.hpp"

#include <cmath>

#include "formats/hdf5/attributes.hpp"
#include "formats/hdf5/dimensions.hpp"
#include "formats/hdf5/spaces.hpp"

namespace sluice::detail::hdf5 {
namespace {

bool has_attribute(hid_t object, const char* name) { return ok(H5Aexists(object, name)) > 0; }

/// Empty if there is no such attribute.
std::string text_of(const FileHandle& hdf5, hid_t object, const char* name) {
  const auto value = read_attribute(hdf5, object, name);
  return value ? attribute_text(*value) : "";
}

template <class Element>
std::vector<Element> list_in(hid_t object, const char* name, hid_t type) {
  if (!has_attribute(object, name)) return {};
  const Id attribute(H5Aopen(object, name, H5P_DEFAULT));
  std::vector<Element> all(selected_count(Id(H5Aget_space(attribute))));
  if (!all.empty()) ok(H5Aread(attribute, type, all.data()));
  return all;
}

/// Returns nullopt for a damaged dataset, so that the others stay readable. The damage is reported
/// when that dataset is described.
std::optional<Id> open_unless_damaged(const FileHandle& hdf5, const Object& dataset) try {
  return hdf5.open(dataset);
} catch (const Failure&) {
  return std::nullopt;
}

bool is_unlimited(hid_t space) {
  std::array<hsize_t, H5S_MAX_RANK> largest{};
  return ok(H5Sget_simple_extent_dims(space, nullptr, largest.data())) > 0 &&
         largest[0] == H5S_UNLIMITED;
}

/// MATLAB stores the shape of an empty array instead of its values.
void apply_matlab(const Dataset& dataset, ValueType& type, std::vector<std::uint64_t>& shape) {
  const std::string empty = text_of(dataset.hdf5, dataset.id, "MATLAB_empty");
  if (empty.empty() || empty == "0") return;
  const std::string matlab_class = text_of(dataset.hdf5, dataset.id, "MATLAB_class");
  const std::map<std::string, std::string> others{{"double", "float64"},
                                                  {"canonical empty", "float64"},
                                                  {"single", "float32"},
                                                  {"logical", "uint8"},
                                                  {"char", "uint16"}};
  const auto meant = type_named(
      others.contains(matlab_class) ? others.at(matlab_class) : matlab_class, &TypeInfo::name);
  shape.assign(std::min<std::uint64_t>(dataset.box.count(), max_rank + 1), 1);
  if (shape.size() <= max_rank)
    dataset.read_as(H5T_NATIVE_UINT64, dataset.box, reinterpret_cast<std::byte*>(shape.data()));
  if (!meant || std::ranges::count(shape, 0) == 0) {
    throw NoNumbers(fmt::format("{} is an empty MATLAB {}, and no array of numbers", dataset.title,
                                in_quotes(matlab_class)));
  }
  type = *meant;
  // HDF5 holds the axes of every MATLAB array in reverse order.
  std::ranges::reverse(shape);
}

/// Returns nullopt if the variable lacks the attribute. Throws unless the attribute is a single
/// number.
std::optional<double> number_of(const Dataset& dataset, const char* name) {
  if (!has_attribute(dataset.id, name)) return std::nullopt;
  const auto value = read_attribute(dataset.hdf5, dataset.id, name);
  if (!value || !is_number(*value)) {
    fail(ErrorKind::invalid_argument,
         "{} is a packed netCDF variable whose {} is not one number; the option raw gives the "
         "numbers as they are stored",
         dataset.title, name);
  }
  Attributes one;
  one.set(name, *value);
  return one.get<double>(name);
}

bool is_double(hid_t object, const char* name) {
  return has_attribute(object, name) &&
         H5Tget_size(Id(H5Aget_type(Id(H5Aopen(object, name, H5P_DEFAULT))))) > sizeof(float);
}

std::optional<kernels::Packing> packing_of(const Dataset& dataset, ValueType type) {
  kernels::Packing packing{number_of(dataset, "scale_factor").value_or(1),
                           number_of(dataset, "add_offset").value_or(0)};
  if (packing.scale == 1 && packing.offset == 0) return std::nullopt;
  const std::size_t bytes = type_info_of(type).element_bytes;
  const auto special = [&](const char* name) {
    const double stored = number_of(dataset, name).value_or(std::nan(""));
    // With `_Unsigned`, the values are unsigned but the attributes are still stored as signed.
    const bool wraps = stored < 0 && type != dataset.known.type;
    return wraps ? stored + std::ldexp(1.0, 8 * static_cast<int>(bytes)) : stored;
  };
  packing.fill = special("_FillValue");
  // Without `_FillValue`, netCDF fills with the type's default. For bytes, that default is an
  // ordinary value.
  if (std::isnan(packing.fill) && bytes > 1 && type == dataset.known.type &&
      dataset.has_fill_value())
    ok(H5Pget_fill_value(dataset.creation, H5T_NATIVE_DOUBLE, &packing.fill));
  packing.missing = special("missing_value");
  // By the CF conventions, the attributes' type determines the unpacked type.
  packing.is_single = !is_double(dataset.id, "scale_factor") &&
                      !is_double(dataset.id, "add_offset") &&
                      (bytes <= 2 || type == ValueType::float32);
  return packing;
}

}  // namespace

Conventions::Conventions(const FileHandle& hdf5) : hdf5_(hdf5) {
  unsigned order = 0;
  const Id root(H5Gopen2(hdf5_.root(), "/", H5P_DEFAULT));
  ok(H5Pget_link_creation_order(Id(H5Gget_create_plist(root)), &order));
  is_netcdf_ = has_attribute(root, "_NCProperties") || has_attribute(root, "_nc3_strict") ||
               hdf5_.file.path().extension().string().starts_with(".nc");
  tracks_order_ = order != 0;
}

void Conventions::find_dimensions(std::span<const std::pair<std::string, Object>> datasets) {
  if (!may_be_netcdf()) return;
  Variables variables;
  std::vector<std::pair<std::string, Object>> scales;
  for (const auto& [path, object] : datasets) {
    const std::optional<Id> dataset = open_unless_damaged(hdf5_, object);
    if (!dataset) continue;
    const Id space(H5Dget_space(*dataset));
    const std::vector<int> ids = list_in<int>(*dataset, "_Netcdf4Coordinates", H5T_NATIVE_INT);
    for (std::size_t axis = 0; axis < ids.size(); ++axis)
      variables.axes_by_dimension.emplace(ids[axis], Axis{object.address, axis});
    const bool is_scale = text_of(hdf5_, *dataset, "CLASS") == "DIMENSION_SCALE";
    if (is_scale && text_of(hdf5_, *dataset, "NAME").starts_with(bare_dimension_mark))
      dimensions_.insert(object.address);
    else
      variables.extents[object.address] = extents_in(space);
    is_netcdf_ |= !ids.empty() || is_dimension(object) || has_attribute(*dataset, "_Netcdf4Dimid");
    if (is_scale) scales.emplace_back(path.substr(path.rfind('/') + 1), object);
  }
  for (const auto& [name, scale] : scales) attach(name, scale, variables);
}

void Conventions::attach(const std::string& name, const Object& dimension,
                         const Variables& variables) {
  const Id scale = hdf5_.open(dimension);
  std::vector<Axis> axes{{dimension.address, 0}};
  for (const Attachment& one : list_in<Attachment>(scale, "REFERENCE_LIST", attachment_type()))
    axes.emplace_back(one.address, one.axis);
  for (const int id : list_in<int>(scale, "_Netcdf4Dimid", H5T_NATIVE_INT)) {
    for (auto [one, end] = variables.axes_by_dimension.equal_range(id); one != end; ++one)
      axes.push_back(one->second);
  }
  for (const Axis& axis : axes) names_[axis] = name;
  if (!is_netcdf_ || !is_unlimited(Id(H5Dget_space(scale)))) return;
  // An unlimited dimension is as long as the longest variable along it.
  std::uint64_t length = 0;
  for (const auto& [address, axis] : axes) {
    const auto found = variables.extents.find(address);
    if (found != variables.extents.end() && axis < found->second.size())
      length = std::max<std::uint64_t>(length, found->second[axis]);
  }
  for (const Axis& axis : axes) lengths_[axis] = length;
}

std::vector<std::string> Conventions::dimensions_of(const Object& dataset) const {
  std::vector<std::string> names;
  for (auto one = names_.lower_bound({dataset.address, 0});
       one != names_.end() && one->first < Axis{dataset.address, H5S_MAX_RANK}; ++one) {
    names.resize(one->first.second);
    names.push_back(one->second);
  }
  return names;
}

std::string Conventions::name_of(std::string path) const {
  // netCDF adds this prefix to a variable that has a dimension's name, unless that dimension is the
  // variable's first.
  constexpr std::string_view prefix = "_nc4_non_coord_";
  const std::size_t last = path.rfind('/') + 1;
  if (is_netcdf_ && path.compare(last, prefix.size(), prefix) == 0) path.erase(last, prefix.size());
  return path;
}

std::optional<kernels::Packing> Conventions::apply(const Dataset& dataset, ValueType& type,
                                                   std::vector<std::uint64_t>& shape) const {
  // A variable that has been copied into another file keeps this attribute.
  if (!is_netcdf_ && !has_attribute(dataset.id, "_Netcdf4Coordinates")) {
    apply_matlab(dataset, type, shape);
    return std::nullopt;
  }
  add_missing_records(dataset, shape);
  if (hdf5_.file.options().raw) return std::nullopt;
  const std::string is_unsigned = text_of(hdf5_, dataset.id, "_Unsigned");
  if (is_unsigned == "true" || is_unsigned == "True")
    type = type_named(fmt::format("u{}", type_info_of(type).name), &TypeInfo::name).value_or(type);
  return packing_of(dataset, type);
}

void Conventions::add_missing_records(const Dataset& dataset,
                                      std::vector<std::uint64_t>& shape) const {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto length = lengths_.find({dataset.object.address, axis});
    if (length == lengths_.end() || length->second <= shape[axis]) continue;
    if (!dataset.has_fill_value()) {
      fail(ErrorKind::invalid_argument, "{} has only {} of its {} records, and no fill value",
           dataset.title, shape[axis], length->second);
    }
    shape[axis] = length->second;
  }
}

}  // namespace sluice::detail::hdf5
