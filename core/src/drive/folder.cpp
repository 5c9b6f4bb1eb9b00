#include "drive/folder.hpp"

#include <fcntl.h>

#include "base/fail.hpp"

namespace sluice::detail {

FolderOf::FolderOf(std::filesystem::path file)
    : file_(std::move(file)),
      folder_(Descriptor::open(file_.parent_path(), O_RDONLY | O_DIRECTORY)) {
  if (folder_ || errno == EACCES || errno == ENOENT) return;
  fail_system(ErrorKind::io, errno, "cannot open the folder of {} to make its name durable",
              file_.string());
}

void FolderOf::sync(int file) const {
  // A folder that is write-only or has been moved cannot be opened, so its whole file system is
  // synced. EINVAL comes from file systems whose folders need no sync.
  if (folder_ ? fsync(folder_.get()) == 0 || errno == EINVAL : syncfs(file) == 0) return;
  fail_system(ErrorKind::io, errno, "cannot make the name of {} durable", file_.string());
}

}  // namespace sluice::detail
