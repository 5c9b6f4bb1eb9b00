#include "arrays/checkpoint_folder.hpp"

#include <fcntl.h>

#include <algorithm>
#include <charconv>

#include "base/fail.hpp"
#include "drive/folder.hpp"
#include "drive/partial_files.hpp"

namespace sluice::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view step_prefix = "step-";

std::optional<std::uint64_t> step_in(const std::string& name) {
  const std::size_t place = name.find(step_prefix);
  std::uint64_t step = 0;
  if (place == std::string::npos ||
      std::from_chars(&name[place + step_prefix.size()], name.data() + name.size(), step).ec !=
          std::errc{})
    return std::nullopt;
  return step;
}

void create_durably(const fs::path& folder) {
  std::error_code error;
  if (fs::is_directory(folder, error)) return;
  if (folder.has_relative_path()) create_durably(folder.parent_path());
  fs::create_directory(folder, error);
  if (error)
    fail_system(ErrorKind::io, error.value(), "cannot make the folder {}", folder.string());
  FolderOf(folder).sync(Descriptor::open(folder, O_RDONLY | O_DIRECTORY));
}

}  // namespace

CheckpointFolder::CheckpointFolder(const std::string& name, unsigned keep) : keep_(keep) {
  if (name.empty() || name.find('\0') != std::string::npos)
    fail(ErrorKind::invalid_argument,
         "the name of a checkpoint's folder is empty or has a null byte");
  if (keep == 0) fail(ErrorKind::invalid_argument, "keep is 0; at least one checkpoint must stay");
  path_ = fs::absolute(name);
}

void CheckpointFolder::create() const { create_durably(path_); }

fs::path CheckpointFolder::file_of(std::uint64_t step) const {
  return path_ / fmt::format("{}{:010}.h5", step_prefix, step);
}

fs::path CheckpointFolder::hidden_name_for(std::uint64_t step) const {
  return fresh_partial_name(path_) += fmt::format("-{}{}", step_prefix, step);
}

std::vector<std::uint64_t> CheckpointFolder::steps() const {
  std::vector<std::uint64_t> found;
  for (const fs::path& entry : fs::directory_iterator(path_)) {
    const std::string name = entry.filename();
    if (const auto step = step_in(name); step && file_of(*step).filename() == name)
      found.push_back(*step);
  }
  std::ranges::sort(found, std::greater<>());
  return found;
}

void CheckpointFolder::require_none_later_than(std::uint64_t step) const {
  for (const std::uint64_t held : steps()) {
    if (held <= step || damaged_.contains(held)) continue;
    fail(ErrorKind::invalid_argument,
         "cannot save step {}, since {} is later; restore that, remove it, or use another folder",
         step, file_of(held).string());
  }
}

void CheckpointFolder::remove_outdated(std::uint64_t step) const noexcept try {
  unsigned kept = 0;
  for (const std::uint64_t held : steps()) {
    if (held > step) continue;
    if (kept == keep_)
      fs::remove(file_of(held));
    else if (held == step || !damaged_.contains(held))
      ++kept;
  }
  // What a killed job has left for an earlier step is of no use, from whichever host it is.
  for (const fs::path& entry : fs::directory_iterator(path_)) {
    const std::string name = entry.filename();
    if (is_partial_name(name) && step_in(name).value_or(step) < step) fs::remove(entry);
  }
} catch (const std::exception& error) {
  report_unseen(std::string("an old checkpoint stays: ") + error.what());
}

}  // namespace sluice::detail
