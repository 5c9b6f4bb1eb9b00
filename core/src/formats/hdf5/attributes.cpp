#include "formats/hdf5/attributes.hpp"

#include <vector>

#include "formats/description.hpp"
#include "formats/hdf5/types.hpp"

namespace sluice::detail::hdf5 {
namespace {

void write_attribute(hid_t object, const char* name, hid_t type, hid_t space, const void* value) {
  ok(H5Awrite(Id(H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT)), type, value));
}

template <class Number>
Number read_number(hid_t attribute, hid_t type) {
  Number number{};
  ok(H5Aread(attribute, type, &number));
  return number;
}

std::string read_text(hid_t attribute, hid_t type) {
  if (ok(H5Tis_variable_str(type)) == 0) {
    std::string text(H5Tget_size(type), '\0');
    ok(H5Aread(attribute, type, text.data()));
    if (H5Tget_strpad(type) == H5T_STR_SPACEPAD) text.erase(text.find_last_not_of(' ') + 1);
    return text.substr(0, text.find('\0'));
  }
  char* held = nullptr;
  ok(H5Aread(attribute, type, static_cast<void*>(&held)));
  std::string text = held != nullptr ? held : "";
  H5free_memory(held);
  return text;
}

}  // namespace

void write_attributes(hid_t object, const Attributes& attributes) {
  const Id scalar(H5Screate(H5S_SCALAR));
  for (const auto& [name, value] : attributes.all()) {
    const auto* text = std::get_if<std::string>(&value);
    if (name.empty() || (name + (text != nullptr ? *text : "")).find('\0') != std::string::npos) {
      fail(ErrorKind::invalid_argument,
           "in HDF5 the attribute {} needs a name, and no null byte in that or its text",
           in_quotes(name));
    }
    if (text != nullptr) {
      const char* letters = text->c_str();
      write_attribute(object, name.c_str(), text_type(), scalar,
                      static_cast<const void*>(&letters));
      continue;
    }
    const std::array by_alternative{H5T_STD_I64LE, H5T_STD_U64LE, H5T_IEEE_F64LE};
    write_attribute(object, name.c_str(), by_alternative.at(value.index()), scalar,
                    std::visit([](const auto& number) -> const void* { return &number; }, value));
  }
}

Attributes read_attributes(hid_t object) {
  std::vector<std::string> names;
  const auto note = [](hid_t, const char* name, const H5A_info_t*, void* all) noexcept -> herr_t {
    static_cast<std::vector<std::string>*>(all)->emplace_back(name);
    return 0;
  };
  ok(H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, note, &names));
  Attributes attributes;
  for (const std::string& name : names) {
    const Id attribute(H5Aopen(object, name.c_str(), H5P_DEFAULT));
    const Id type(H5Aget_type(attribute));
    if (H5Sget_simple_extent_npoints(Id(H5Aget_space(attribute))) != 1) continue;
    const H5T_class_t kind = H5Tget_class(type);
    if (kind == H5T_STRING) attributes.set(name, read_text(attribute, type));
    if (kind == H5T_FLOAT) attributes.set(name, read_number<double>(attribute, H5T_IEEE_F64LE));
    if (kind != H5T_INTEGER && kind != H5T_ENUM) continue;
    H5Tget_sign(type) == H5T_SGN_NONE
        ? attributes.set(name, read_number<std::uint64_t>(attribute, H5T_STD_U64LE))
        : attributes.set(name, read_number<std::int64_t>(attribute, H5T_STD_I64LE));
  }
  return attributes;
}

void write_words(hid_t object, const char* name, std::span<const std::uint64_t> words) {
  const hsize_t count = words.size();
  write_attribute(object, name, H5T_STD_U64LE, Id(H5Screate_simple(1, &count, nullptr)),
                  words.data());
}

bool read_words(hid_t object, const char* name, std::span<std::uint64_t> words) {
  if (ok(H5Aexists(object, name)) == 0) return false;
  const Id attribute(H5Aopen(object, name, H5P_DEFAULT));
  if (H5Sget_simple_extent_npoints(Id(H5Aget_space(attribute))) != std::ssize(words)) return false;
  ok(H5Aread(attribute, H5T_STD_U64LE, words.data()));
  return true;
}

}  // namespace sluice::detail::hdf5
