#include "drive/replacement.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <cstdio>

#include "base/fail.hpp"
#include "drive/file_access.hpp"
#include "drive/partial_files.hpp"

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
    // Reject links such as /dev/stdout: the file behind them was opened to be written, not
    // replaced.
    struct statfs holder {};
    if (statfs(path.parent_path().c_str(), &holder) == 0 && holder.f_type == PROC_SUPER_MAGIC) {
      fail(ErrorKind::io, "cannot replace {}: it is an open descriptor; name a file", name);
    }
    path = path.parent_path() / next;
  }
  fail_system(ErrorKind::io, ELOOP, "cannot replace {}", name);
}

}  // namespace

Replacement::Replacement(std::string name, Links links)
    : name_(std::move(name)), destination_(final_name(name_)) {
  // `final_name` runs in both cases, because it rejects a link to an open descriptor.
  if (links == Links::replace) destination_ = fs::absolute(name_);
}

Replacement::~Replacement() {
  if (opener_.is_this_process()) discard();
}

void Replacement::discard() {
  if (!partial_.empty()) unlink(partial_.c_str());
  partial_.clear();
}

bool Replacement::replaces_link() const {
  std::error_code unseen;
  return fs::is_symlink(destination_, unseen);
}

void Replacement::copy_permissions(const Descriptor& file) const {
  if (!replaces_link()) copy_access(destination_, file);
}

Descriptor Replacement::create() {
  struct stat old {};
  const bool is_link = replaces_link();
  const bool exists = !is_link && stat(name_.c_str(), &old) == 0;
  if (!is_link && !exists && errno != ENOENT)
    fail_system(ErrorKind::io, errno, "cannot create {}", name_);
  if (exists && !S_ISREG(old.st_mode)) {
    fail(ErrorKind::io, "cannot replace {}: it is not a regular file", name_);
  }
  // Respect a write-protected file, although a rename needs no permission on the file itself.
  if (exists && faccessat(AT_FDCWD, destination_.c_str(), W_OK, AT_EACCESS) != 0) {
    fail_system(ErrorKind::io, errno, "cannot replace {}", name_);
  }

  const fs::path folder = destination_.parent_path();
  clear_partial_files(folder);
  // Keep the new file private until it has the old file's permissions.
  const mode_t permissions = exists ? S_IRUSR | S_IWUSR : DEFFILEMODE;
  Descriptor file = Descriptor::open(folder, O_TMPFILE | O_RDWR, permissions);
  if (!file && errno == EOPNOTSUPP) {
    const fs::path hidden = fresh_partial_name(destination_);
    file = Descriptor::open(hidden, O_CREAT | O_EXCL | O_RDWR, permissions);
    if (file) partial_ = hidden;
  }
  if (!file) fail_system(ErrorKind::io, errno, "cannot create {}", name_);
  set_in_use(file, true);
  copy_permissions(file);
  return file;
}

void Replacement::put_in_place(const Descriptor& file) {
  const auto link_as = [&](const fs::path& name) {
    const std::string nameless = file.proc_path();
    return linkat(AT_FDCWD, nameless.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
  };
  const auto require = [&](bool succeeded) {
    if (!succeeded) fail_system(ErrorKind::io, errno, "cannot put {} in place", name_);
  };
  if (partial_.empty() && !link_as(destination_)) {
    // `linkat` cannot overwrite, so the file first gets a hidden name, and is then renamed.
    const fs::path hidden = fresh_partial_name(destination_);
    require(link_as(hidden));
    partial_ = hidden;
  }
  if (!partial_.empty()) require(std::rename(partial_.c_str(), destination_.c_str()) == 0);
  partial_.clear();
  set_in_use(file, false);
}

}  // namespace sluice::detail
