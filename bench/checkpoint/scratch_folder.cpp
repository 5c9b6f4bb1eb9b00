#include "checkpoint/scratch_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "base/fail.hpp"

namespace sluice::bench {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view folder_prefix = ".sluice-bench-";

detail::Descriptor open_folder(const fs::path& path) {
  return detail::Descriptor::open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
}

}  // namespace

ScratchFolder::ScratchFolder(const fs::path& parent) {
  std::error_code ignored;
  for (const fs::path& entry : fs::directory_iterator(parent, ignored)) {
    if (!entry.filename().string().starts_with(folder_prefix)) continue;
    // Keep an empty folder: it may be so new that its owner has not locked it yet.
    const detail::Descriptor other = open_folder(entry);
    if (other && !fs::is_empty(entry, ignored) && flock(other.get(), LOCK_EX | LOCK_NB) == 0)
      fs::remove_all(entry, ignored);
  }
  std::string name = fs::absolute(parent) / fmt::format("{}XXXXXX", folder_prefix);
  if (mkdtemp(name.data()) == nullptr)
    detail::fail_system(ErrorKind::io, errno, "cannot make a folder in {}", parent.string());
  path_ = name;
  in_use_ = open_folder(path_);
  flock(in_use_.get(), LOCK_EX);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void ScratchFolder::clear() const {
  for (const fs::path& entry : fs::directory_iterator(path_)) fs::remove(entry);
}

}  // namespace sluice::bench
