#include "formats/hdf5/attributes.hpp"

#include <vector>

#include "formats/formats.hpp"
#include "formats/hdf5/types.hpp"

namespace sluice::detail::hdf5 {
namespace {

template <class Number>
hid_t stored_type_of() {
  return std::is_same_v<Number, double> ? H5T_IEEE_F64LE
         : std::is_signed_v<Number>     ? H5T_STD_I64LE
                                        : H5T_STD_U64LE;
}

template <class Number>
Attributes::Value read_numbers(hid_t attribute, std::size_t count) {
  std::vector<Number> numbers(count);
  if (count > 0) ok(H5Aread(attribute, stored_type_of<Number>(), numbers.data()));
  if (count == 1) return numbers.front();
  return numbers;
}

template <class Number>
void write_numbers(hid_t object, const char* name, const Number& number) {
  write_attribute(object, name, stored_type_of<Number>(), Id(H5Screate(H5S_SCALAR)), &number);
}

template <class Number>
void write_numbers(hid_t object, const char* name, const std::vector<Number>& numbers) {
  const hsize_t count = numbers.size();
  // libhdf5 requires a non-null pointer even for an empty list.
  write_attribute(object, name, stored_type_of<Number>(), Id(H5Screate_simple(1, &count, nullptr)),
                  count > 0 ? static_cast<const void*>(numbers.data()) : &count);
}

/// The raw global heap reference of a variable-length text attribute. libhdf5 passes it to a no-op
/// conversion, and so never touches the heap.
std::string text_reference(hid_t attribute, std::size_t size) {
  static constexpr const char* tag = "sluice text reference";
  const H5T_conv_t keep = [](hid_t, hid_t to, H5T_cdata_t* step, std::size_t, std::size_t,
                             std::size_t, void*, void*, hid_t) -> herr_t {
    if (step->command != H5T_CONV_INIT) return 0;
    step->need_bkg = H5T_BKG_NO;
    return owned_text(H5Tget_tag(to)) == tag ? 0 : -1;
  };
  const Id opaque(H5Tcreate(H5T_OPAQUE, size));
  ok(H5Tset_tag(opaque, tag));
  std::string reference(size, '\0');
  ok(H5Tregister(H5T_PERS_SOFT, tag, text_type(), opaque, keep));
  const herr_t result = H5Aread(attribute, opaque, reference.data());
  H5Tunregister(H5T_PERS_SOFT, nullptr, -1, -1, keep);
  ok(result);
  return reference;
}

std::string read_text(const FileHandle& hdf5, hid_t attribute, hid_t type,
                      const SluiceMetadata* metadata) {
  std::string text;
  if (ok(H5Tis_variable_str(type)) > 0) {
    const std::string reference = text_reference(attribute, hdf5.heap.reference_bytes());
    text = hdf5.heap.text(reference);
    if (metadata != nullptr) metadata->require_same_text(reference, text);
  } else {
    text.resize(H5Tget_size(type));
    ok(H5Aread(attribute, type, text.data()));
    if (H5Tget_strpad(type) == H5T_STR_SPACEPAD) text.erase(text.find_last_not_of(' ') + 1);
  }
  return text.substr(0, text.find('\0'));
}

}  // namespace

Id write_attribute(hid_t object, const char* name, hid_t type, hid_t space, const void* value) {
  Id attribute(H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT));
  ok(H5Awrite(attribute, type, value));
  return attribute;
}

std::vector<TextChecksum> write_attributes(hid_t object, const Attributes& attributes) {
  // A heap reference consists of a length, an address and an index.
  constexpr std::size_t reference_bytes = 16;
  const Id scalar(H5Screate(H5S_SCALAR));
  std::vector<TextChecksum> texts;
  for (const auto& [name, value] : attributes.all()) {
    const auto* text = std::get_if<std::string>(&value);
    require_hdf5_attribute(name, value);
    if (text != nullptr) {
      const char* letters = text->c_str();
      const std::string reference =
          text_reference(write_attribute(object, name.c_str(), text_type(), scalar,
                                         static_cast<const void*>(&letters)),
                         reference_bytes);
      texts.push_back(
          {checksum(reference.data(), reference.size()), checksum(text->data(), text->size())});
      continue;
    }
    std::visit(
        [&, &name = name]<class Held>(const Held& held) {
          if constexpr (!std::is_same_v<Held, std::string>)
            write_numbers(object, name.c_str(), held);
        },
        value);
  }
  return texts;
}

std::optional<Attributes::Value> read_attribute(const FileHandle& hdf5, hid_t object,
                                                const char* name, const SluiceMetadata* metadata) {
  if (ok(H5Aexists(object, name)) == 0) return std::nullopt;
  const Id attribute(H5Aopen(object, name, H5P_DEFAULT));
  const Id type(H5Aget_type(attribute));
  const Id space(H5Aget_space(attribute));
  const auto count = static_cast<std::uint64_t>(ok(H5Sget_simple_extent_npoints(space)));
  const H5T_class_t kind = H5Tget_class(type);
  // netCDF stores an empty text as zero strings.
  if (kind == H5T_STRING && count == 0) return std::string();
  if (kind == H5T_STRING && count == 1) return read_text(hdf5, attribute, type, metadata);
  if (count > hdf5.file.size() || (count > 1 && H5Sget_simple_extent_ndims(space) > 1))
    return std::nullopt;
  if (kind == H5T_FLOAT) return read_numbers<double>(attribute, count);
  if (kind != H5T_INTEGER && kind != H5T_ENUM) return std::nullopt;
  if (H5Tget_sign(type) == H5T_SGN_NONE) return read_numbers<std::uint64_t>(attribute, count);
  return read_numbers<std::int64_t>(attribute, count);
}

Attributes read_attributes(const FileHandle& hdf5, hid_t object, const SluiceMetadata* metadata) {
  std::vector<std::string> names;
  const auto note = [](hid_t, const char* name, const H5A_info_t*, void* all) noexcept -> herr_t {
    static_cast<std::vector<std::string>*>(all)->emplace_back(name);
    return 0;
  };
  ok(H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, note, &names));
  const bool is_scale =
      read_attribute(hdf5, object, "CLASS", metadata) == Attributes::Value("DIMENSION_SCALE");
  Attributes attributes;
  for (const std::string& name : names) {
    // In a file that Sluice wrote, all attributes of the root group are the user's.
    const bool is_users = object == hdf5.root() && metadata != nullptr && metadata->exist();
    if (!is_users && is_reserved_attribute(name, is_scale)) continue;
    if (const auto value = read_attribute(hdf5, object, name.c_str(), metadata))
      attributes.set(name, *value);
  }
  return attributes;
}

void write_words(hid_t object, const char* name, std::span<const std::uint64_t> words) {
  write_numbers(object, name, std::vector(words.begin(), words.end()));
}

bool read_words(hid_t object, const char* name, std::span<std::uint64_t> words) {
  if (ok(H5Aexists(object, name)) == 0) return false;
  const Id attribute(H5Aopen(object, name, H5P_DEFAULT));
  if (H5Sget_simple_extent_npoints(Id(H5Aget_space(attribute))) != std::ssize(words)) return false;
  ok(H5Aread(attribute, H5T_STD_U64LE, words.data()));
  return true;
}

}  // namespace sluice::detail::hdf5
