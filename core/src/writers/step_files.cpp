#include "writers/step_files.hpp"

#include <fcntl.h>

#include <charconv>

#include "base/fail.hpp"
#include "drive/folder.hpp"

namespace sluice::detail {

std::string step_file_name(std::string_view prefix, std::uint64_t step) {
  return fmt::format("{}{:010}.h5", prefix, step);
}

std::set<std::uint64_t> steps_in(const std::filesystem::path& folder, std::string_view prefix) {
  std::set<std::uint64_t> found;
  for (const std::filesystem::path& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.filename();
    std::uint64_t step = 0;
    if (name.starts_with(prefix))
      std::from_chars(name.data() + prefix.size(), name.data() + name.size(), step);
    if (step_file_name(prefix, step) == name) found.insert(step);
  }
  return found;
}

void create_durably(const std::filesystem::path& folder) {
  std::error_code error;
  if (std::filesystem::is_directory(folder, error)) return;
  if (folder.has_relative_path()) create_durably(folder.parent_path());
  std::filesystem::create_directory(folder, error);
  if (error)
    fail_system(ErrorKind::io, error.value(), "cannot make the folder {}", folder.string());
  FolderOf(folder).sync(Descriptor::open(folder, O_RDONLY | O_DIRECTORY).get());
}

void refresh_folder(const std::filesystem::path& folder) {
  (void)Descriptor::open(folder, O_RDONLY | O_DIRECTORY);
}

}  // namespace sluice::detail
