#include "storage/change_watch.hpp"

#include "base/fail.hpp"
#include "drive/file.hpp"
#include "drive/nvme_drive.hpp"

namespace sluice::detail {

ChangeWatch::ChangeWatch(Volume& volume, Extent range) : volume_(volume), range_(range) {}

bool ChangeWatch::has_seen_a_change() const {
  return canaries_.truncated_file() != nullptr || look() != at_start_;
}

ChangeWatch::States ChangeWatch::look() const {
  States states;
  for (const Share& share : volume_.shares(range_)) {
    if (share.range.size == 0) continue;
    if (share.drive->cached_file() == nullptr) {
      const auto& drive = dynamic_cast<NvmeDrive&>(*share.drive);
      states.emplace_back(drive.controller().writes().now(), 0, 0);
      continue;
    }
    const File& file = *share.drive->cached_file();
    struct stat status {};
    if (fstat(file.fd(), &status) != 0)
      fail_system(ErrorKind::io, errno, "cannot examine {}", file.name());
    states.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_size);
  }
  return states;
}

}  // namespace sluice::detail
