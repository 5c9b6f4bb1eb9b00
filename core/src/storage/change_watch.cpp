#include "storage/change_watch.hpp"

#include <fcntl.h>

#include <thread>

#include "base/fail.hpp"
#include "drive/file.hpp"
#include "drive/nvme_drive.hpp"

namespace sluice::detail {

struct statx fresh_status(const File& file) {
  struct statx status {};
  if (statx(file.fd(), "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &status) != 0)
    fail_system(ErrorKind::io, errno, "cannot examine {}", file.name());
  return status;
}

Stamp fresh_stamp(const File& file) {
  const std::int64_t now = FileVersion::clock_nanoseconds();
  const struct statx status = fresh_status(file);
  return Stamp::of(FileVersion::with(status, status.stx_ctime), now);
}

ChangeWatch::ChangeWatch(Volume& volume, Extent range) : volume_(volume), range_(range) {}

bool ChangeWatch::has_seen_a_change() const {
  return canaries_.truncated_file() != nullptr || query_states() != at_start_;
}

void ChangeWatch::wait_for_timestamp_tick() const {
  using namespace std::chrono_literals;
  // The wait has a timeout, because repeated changes of the mode would keep a file recent forever.
  const auto deadline = std::chrono::steady_clock::now() + 5s;
  for (const Share& share : volume_.shares(range_)) {
    const File* file = share.drive->cached_file();
    if (file == nullptr || share.range.size == 0) continue;
    const auto is_recent = [&] { return fresh_stamp(*file).word == Stamp::too_recent; };
    while (is_recent() && !has_seen_a_change() && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(1ms);
    file->await_buffered_writes();
  }
}

ChangeWatch::States ChangeWatch::query_states() const {
  States states;
  for (const Share& share : volume_.shares(range_)) {
    if (share.range.size == 0) continue;
    if (const File* file = share.drive->cached_file()) {
      const struct statx status = fresh_status(*file);
      states.push_back(FileVersion::with(status, status.stx_mtime));
    } else {
      states.push_back({0, dynamic_cast<NvmeDrive&>(*share.drive).controller().writes().now()});
    }
  }
  return states;
}

}  // namespace sluice::detail
