#include "formats/hdf5/other_files.hpp"

#include <cstdlib>
#include <sstream>

namespace sluice::detail::hdf5 {
namespace {

namespace fs = std::filesystem;

/// The folders that the user has listed in `variable`, and the file's own folder.
std::vector<fs::path> allowed_folders(const OpenFile& file, const char* variable) {
  constexpr std::string_view origin = "${ORIGIN}";
  const fs::path own = file.path().parent_path();
  std::vector<fs::path> folders;
  const char* prefixes = secure_getenv(variable);
  std::istringstream list(prefixes != nullptr ? prefixes : "");
  for (std::string one; std::getline(list, one, ':');) {
    if (one.starts_with(origin)) one.replace(0, origin.size(), own.string() + "/");
    if (!one.empty()) folders.push_back(fs::absolute(one));
  }
  folders.push_back(own);
  folders.push_back(file.resolved_path().parent_path());
  return folders;
}

}  // namespace

std::vector<fs::path> places_of_other_file(const OpenFile& file, const std::string& name,
                                           const char* variable) {
  const fs::path stored(name);
  std::vector<fs::path> places;
  if (stored.is_absolute()) places.push_back(stored);
  const fs::path relative = stored.is_absolute() ? stored.filename() : stored;
  for (const fs::path& folder : allowed_folders(file, variable))
    places.push_back(folder / relative);
  places.insert(places.end() - 1, fs::absolute(relative));
  return places;
}

fs::path locate_other_file(const OpenFile& file, const std::string& name, const char* variable) {
  for (const fs::path& place : places_of_other_file(file, name, variable)) {
    if (std::error_code ignored; !fs::exists(place, ignored) && !ignored) continue;
    if (file.options().outside_sources) return place;
    for (const fs::path& folder : allowed_folders(file, variable)) {
      const fs::path below = place.lexically_normal().lexically_relative(folder.lexically_normal());
      if (!below.empty() && *below.begin() != "..") return folder / below;
    }
    fail(ErrorKind::invalid_argument,
         "that file lies outside the folder; the option outside_sources allows it");
  }
  fail_system(ErrorKind::io, ENOENT, "cannot open that file");
}

}  // namespace sluice::detail::hdf5
