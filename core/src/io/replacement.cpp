#include "io/replacement.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <cstdio>
#include <random>

#include "base/fail.hpp"

namespace sluice::detail {
namespace {

namespace fs = std::filesystem;

/// Follows links, dangling ones too, so that the file is replaced and not the link.
fs::path final_name(const std::string& name) {
  constexpr int most_links = 40;
  fs::path path = fs::absolute(name);
  std::error_code not_a_link;
  for (int links = 0; links < most_links; ++links) {
    const fs::path next = fs::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    // Such as /dev/stdout: the file behind it was opened to be written to, not to be swapped out.
    struct statfs holder {};
    if (statfs(path.parent_path().c_str(), &holder) == 0 && holder.f_type == PROC_SUPER_MAGIC) {
      fail(ErrorKind::io, "cannot replace {}: it is an open descriptor; name a file", name);
    }
    path = path.parent_path() / next;
  }
  fail_system(ErrorKind::io, ELOOP, "cannot replace {}", name);
}

}  // namespace

Replacement::Replacement(std::string name)
    : name_(std::move(name)), destination_(final_name(name_)) {}

Replacement::~Replacement() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

fs::path Replacement::fresh_temporary_name() const {
  std::random_device random;
  return destination_.parent_path() / fmt::format(".sluice-{:08x}{:08x}", random(), random());
}

Descriptor Replacement::create() {
  struct stat old {};
  const bool exists = stat(name_.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) fail_system(ErrorKind::io, errno, "cannot create {}", name_);
  if (exists && !S_ISREG(old.st_mode)) {
    fail(ErrorKind::io, "cannot replace {}: it is not a regular file", name_);
  }
  // A rename needs no permission on the file itself, but its owner has protected it for a reason.
  if (exists && faccessat(AT_FDCWD, destination_.c_str(), W_OK, AT_EACCESS) != 0) {
    fail_system(ErrorKind::io, errno, "cannot replace {}", name_);
  }

  const mode_t permissions = exists ? old.st_mode & ACCESSPERMS : DEFFILEMODE;
  int fd = open(destination_.parent_path().c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, permissions);
  if (fd < 0 && errno == EOPNOTSUPP) {
    const fs::path visible = fresh_temporary_name();
    fd = open(visible.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, permissions);
    if (fd >= 0) temporary_ = visible;
  }
  if (fd < 0) fail_system(ErrorKind::io, errno, "cannot create {}", name_);
  if (exists) {
    // As far as this user may: only root can give a file away, and some file systems have no modes.
    if (fchown(fd, old.st_uid, old.st_gid) != 0) std::ignore = fchown(fd, -1, old.st_gid);
    fchmod(fd, permissions);
  }
  return Descriptor(fd);
}

void Replacement::commit(const Descriptor& file) {
  const auto require = [&](bool succeeded) {
    if (!succeeded) fail_system(ErrorKind::io, errno, "cannot put {} in place", name_);
  };
  if (temporary_.empty()) {
    // linkat cannot overwrite, so the file takes a name of its own first.
    const fs::path linked = fresh_temporary_name();
    const std::string nameless = file.proc_path();
    require(linkat(AT_FDCWD, nameless.c_str(), AT_FDCWD, linked.c_str(), AT_SYMLINK_FOLLOW) == 0);
    temporary_ = linked;
  }
  require(std::rename(temporary_.c_str(), destination_.c_str()) == 0);
  temporary_.clear();
  sync_directory_of(destination_);
}

void sync_directory_of(const fs::path& file) {
  const Descriptor directory(open(file.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // A drop box cannot be opened, and some file systems have no directory to sync.
  if (directory && fsync(directory.get()) != 0 && errno != EINVAL) {
    fail_system(ErrorKind::io, errno, "cannot make the name of {} durable", file.string());
  }
}

}  // namespace sluice::detail
