// Chooses the format: by the name for a new file, and by the content for an existing file.

#include "formats/formats.hpp"

#include <strings.h>

#include <filesystem>

#include "formats/json.hpp"

namespace sluice::detail {
namespace {

using namespace std::string_view_literals;

/// The first bytes of a file, which suffice to recognize every kind of file below.
std::string start_of(const OpenFile& file) {
  return file.read({0, std::min<std::uint64_t>(file.size(), 512)}, "its start");
}

bool opens_an_object(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  return first != std::string_view::npos && text[first] == '{';
}

/// safetensors has no magic number. But the upper half of its header length is zero bytes, which
/// never occur in text.
bool looks_like_safetensors(std::string_view start) {
  return start.size() > 8 && start.substr(4, 4) == "\0\0\0\0"sv && opens_an_object(start.substr(8));
}

[[noreturn]] void fail_as_foreign(const OpenFile& file, std::string_view start) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 8> known{{
      {"version https://git-lfs", "a Git LFS pointer; 'git lfs pull' fetches the file itself"},
      {"/annex/objects/", "a git-annex pointer; 'git annex get' fetches the file itself"},
      {"\x1f\x8b", "compressed with gzip; unpack it"},
      {"\x80\x02", "a Python pickle, which Sluice never runs"},
      {"\x80\x04", "a Python pickle, which Sluice never runs"},
      {"GGUF", "a GGUF file; convert it to safetensors"},
      {"CDF", "a classic netCDF file; convert it to netCDF-4"},
      {"<", "HTML or XML, as a failed download leaves it"},
  }};
  std::string_view what = "not an HDF5, .npy, .npz or safetensors file";
  for (const auto& [magic, kind] : known) {
    if (start.starts_with(magic)) what = kind;
  }
  if (start.starts_with('<') && file.name().ends_with(".xdmf"))
    what = "an XDMF index, which holds no values; name the .h5 file of one step";
  if (npy_magic.starts_with(start) || hdf5_magic.starts_with(start) ||
      (start.size() <= 8 && start.find('\0') != std::string_view::npos))
    what = start.empty() ? "empty" : "cut off within its first bytes";
  fail(ErrorKind::wrong_bytes, "{} is {}", file.name(), what);
}

Contents describe_by_content(const std::shared_ptr<const OpenFile>& file) {
  const std::string start = start_of(*file);
  if (start.starts_with(npy_magic)) return describe_npy(file);
  if (looks_like_safetensors(start)) return describe_safetensors(file);
  if (start.starts_with("PK\x03\x04") || start.starts_with("PK\x05\x06")) return describe_npz(file);
  if (find_hdf5_signature(*file)) return describe_hdf5(file);
  if (opens_an_object(start.substr(start.starts_with(byte_order_mark) ? 3 : 0)))
    return describe_shards(*file);
  fail_as_foreign(*file, start);
}

void require_hdf5_name(const std::string& name) {
  require_at_most("the length of an array's name", name.size(), max_name_bytes);
  const std::string parts = "/" + name + "/";
  if (parts.find("//") != std::string::npos || parts.find("/./") != std::string::npos ||
      parts.starts_with(fmt::format("/{}/", sluice_group))) {
    fail(ErrorKind::invalid_argument,
         "{} cannot name an array in HDF5: no part between slashes may be empty, '.' or '{}'",
         in_quotes(name), sluice_group);
  }
}

void require_no_group_clash(const std::string& name, const ArrayNames& earlier) {
  auto other = earlier.lower_bound(name + "/");
  if (other != earlier.end() && !other->starts_with(name + "/")) other = earlier.end();
  for (std::size_t end = name.find('/'); other == earlier.end() && end != std::string::npos;
       end = name.find('/', end + 1))
    other = earlier.find(name.substr(0, end));
  if (other == earlier.end()) return;
  fail(ErrorKind::invalid_argument, "HDF5 cannot have both {} and {}: an array is no group",
       in_quotes(*other), in_quotes(name));
}

}  // namespace

Format format_to_write(const std::string& name) {
  const std::string extension = std::filesystem::path(name).extension();
  const auto is = [&](const char* one) { return strcasecmp(extension.c_str(), one) == 0; };
  if (is(".npy")) return Format::npy;
  if (is(".safetensors")) return Format::safetensors;
  if (!is(".h5") && !is(".hdf5")) {
    fail(ErrorKind::invalid_argument,
         "the extension of {} names no format; choose from .h5, .npy and .safetensors", name);
  }
  require_hdf5();
  return Format::hdf5;
}

void require_storable_type(Format format, const std::string& name, ValueType type) {
  const TypeInfo& facts = type_info_of(type);
  if ((format == Format::npy && facts.in_npy.empty()) ||
      (format == Format::safetensors && facts.in_safetensors.empty())) {
    fail(ErrorKind::invalid_argument, "{} is {}, a type that {} lacks; use .h5", in_quotes(name),
         facts.name, format == Format::npy ? ".npy" : "safetensors");
  }
}

void require_hdf5_for(Format format, const std::string& name, const char* action,
                      const char* feature) {
  if (format == Format::hdf5) return;
  fail(ErrorKind::invalid_argument, "{} cannot {}, since {} has no {}; use .h5", in_quotes(name),
       action, format == Format::npy ? ".npy" : "safetensors", feature);
}

void require_writable(Format format, const std::string& name, const ArrayNames& earlier) {
  require_at_most("the number of arrays", earlier.size() + 1, max_arrays);
  if (format == Format::npy && !earlier.empty())
    fail(ErrorKind::invalid_argument, "a .npy file holds one array; use .h5 or .safetensors");
  if (format == Format::npy) return;
  if (name.find('\0') != std::string::npos ||
      (format == Format::safetensors && name == "__metadata__"))
    fail(ErrorKind::invalid_argument, "{} cannot name an array", in_quotes(name));
  if (format == Format::hdf5) {
    require_hdf5_name(name);
    require_no_group_clash(name, earlier);
  }
}

void require_hdf5_attribute(const std::string& name, const Attributes::Value& value) {
  const auto* text = std::get_if<std::string>(&value);
  if (name.empty() || (name + (text != nullptr ? *text : "")).find('\0') != std::string::npos) {
    fail(ErrorKind::invalid_argument,
         "in HDF5 the attribute {} needs a name, and no null byte in that or its text",
         in_quotes(name));
  }
  require_at_most("the length of an attribute's name", name.size(), max_name_bytes);
}

bool is_reserved_attribute(const std::string& name, bool is_scale) {
  static const std::set<std::string_view> names{
      "_NCProperties",  "_nc3_strict",    "_Netcdf4Coordinates", "_Netcdf4Dimid",
      "DIMENSION_LIST", "REFERENCE_LIST", "sluice_checksums"};
  return names.contains(name) || (is_scale && (name == "CLASS" || name == "NAME"));
}

void require_netcdf_name(const std::string& name, const char* of_what) {
  // 255 bytes is netCDF's limit.
  require_at_most("the length of a name in netCDF", name.size(), 255);
  const auto is_unfit = [](unsigned char letter) {
    return letter < ' ' || letter == 0x7f || letter == '/' || letter == '\\' || letter == ':';
  };
  if (name.empty() || name.front() == ' ' || name.front() == '.' || name.back() == ' ' ||
      std::ranges::any_of(name, is_unfit) || name.find("\uFFFE") != std::string::npos ||
      name.find("\uFFFF") != std::string::npos) {
    fail(
        ErrorKind::invalid_argument,
        "{} cannot name {}: it must not be empty, begin with a dot, have a space at either end, or "
        "hold a slash, a backslash, a colon, a control character or one that XML lacks",
        in_quotes(name), of_what);
  }
  (void)json_string(name);
}

std::vector<FileFrame> lay_out(Format format, FileLayout& layout, const Attributes& attributes) {
  if (format == Format::hdf5) return lay_out_hdf5(layout, attributes);
  if (format == Format::npy && (layout.arrays.empty() || !attributes.all().empty())) {
    fail(ErrorKind::invalid_argument,
         "a .npy file holds one array and nothing else; use .h5 or .safetensors");
  }
  std::vector<FileFrame> frames;
  frames.push_back(format == Format::npy ? lay_out_npy(layout.arrays.front())
                                         : lay_out_safetensors(layout.arrays, attributes));
  return frames;
}

std::optional<std::uint64_t> find_hdf5_signature(const OpenFile& file) {
  // The signature follows any user block, whose size is a power of two.
  for (std::uint64_t at = 0; file.holds({at, hdf5_magic.size()}); at = std::max(2 * at, 512UL)) {
    if (file.read({at, hdf5_magic.size()}, "its signature") == hdf5_magic) return at;
  }
  return std::nullopt;
}

Contents describe(const std::string& name, const OpenOptions& options) {
  std::error_code ignored;
  const auto file = std::make_shared<const OpenFile>(
      std::filesystem::is_directory(name, ignored) ? model_in(name) : name, options);
  try {
    return describe_by_content(file);
  } catch (const Error&) {
    // A file that is being written can look damaged, so report the writer instead if there is one.
    file->require_unlocked();
    file->require_unchanged();
    throw;
  }
}

Contents describe_shard(const std::string& name, const OpenOptions& options) {
  const auto file = std::make_shared<const OpenFile>(name, options);
  const std::string start = start_of(*file);
  if (!looks_like_safetensors(start)) fail_as_foreign(*file, start);
  return describe_safetensors(file);
}

}  // namespace sluice::detail
