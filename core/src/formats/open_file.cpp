#include "formats/open_file.hpp"

#include "schedule/operation.hpp"
#include "storage/target_name.hpp"

namespace sluice::detail {

Storage storage_of_arrays(const std::string& name, Mode mode, Links links) {
  if (TargetName(name).is_controller()) {
    fail(ErrorKind::invalid_argument,
         "arrays are kept in files, and {} names a controller; for a file, put ./ before it", name);
  }
  return storage_of({std::make_shared<File>(name, mode, links)}, mode);
}

OpenFile::OpenFile(const std::string& name)
    : storage_(storage_of_arrays(name, Mode::read)),
      path_(std::filesystem::absolute(name)),
      opened_(status()) {
  if (!S_ISREG(opened_.st_mode))
    fail(ErrorKind::invalid_argument, "arrays are kept in files, and {} is a device", name);
}

struct stat OpenFile::status() const {
  struct stat now {};
  if (fstat(storage_.state()->file->fd(), &now) != 0)
    fail_system(ErrorKind::io, errno, "cannot examine {}", name());
  return now;
}

bool OpenFile::is_behind(int fd) const {
  struct stat other {};
  return fstat(fd, &other) == 0 && other.st_dev == opened_.st_dev && other.st_ino == opened_.st_ino;
}

void OpenFile::require_inside(Extent range, std::string_view what) const {
  if (holds(range)) return;
  fail(ErrorKind::wrong_bytes, "{} is cut off: it has {} bytes, and {} needs {} from offset {} on",
       name(), size(), what, range.size, range.offset);
}

std::string OpenFile::read(Extent range, std::string_view what) const {
  require_inside(range, what);
  std::string bytes(range.size, '\0');
  Operation(Direction::read, {{bytes.data(), bytes.size(), Space::host}}, *storage_.state(),
            range.offset, {.page_cache = PageCache::use})
      .run();
  return bytes;
}

void OpenFile::require_unchanged() const {
  const struct stat now = status();
  if (now.st_size != opened_.st_size || now.st_mtim.tv_sec != opened_.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != opened_.st_mtim.tv_nsec) {
    fail(ErrorKind::replaced, "{} has been written to since it was opened; open it again", name());
  }
}

}  // namespace sluice::detail
