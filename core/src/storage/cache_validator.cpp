#include "storage/cache_validator.hpp"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

#include <chrono>
#include <csignal>
#include <thread>

#include "base/fail.hpp"
#include "storage/change_watch.hpp"

namespace sluice::detail {
namespace {

using namespace std::chrono_literals;
using MappedStores = FileSystem::MappedStores;

/// An upper bound on the duration of one write call, which moves at most 2 GiB. A file whose last
/// change is older than this needs no inotify watch.
constexpr std::chrono::seconds longest_write = 10min;

/// Writes dirty pages back. Unlike a sync, this sends nothing to a drive or a server if all pages
/// are clean.
bool write_back(const Descriptor& file) {
  return sync_file_range(
             file.get(), 0, 0,
             SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER) == 0;
}

}  // namespace

CacheValidator::CacheValidator(const File& file)
    : file_(file),
      stores_(file.file_system().mapped_stores()),
      fd_(Descriptor::open(fmt::format("/proc/self/fd/{}", file.fd()), O_RDONLY)),
      disk_(file) {}

void CacheValidator::reset() {
  stamp_ = {Stamp::too_recent};
  const Stamp stamp = fresh_stamp(file_);
  // With no writer there is no writable mapping, and no write in flight.
  const bool may_have_writer = stores_ != MappedStores::dated_at_fault || !has_no_writer();
  if (may_have_writer && !write_protect_mappings()) return;

  const auto age = std::chrono::nanoseconds(FileVersion::clock_nanoseconds()) -
                   std::chrono::seconds(fresh_status(file_).stx_ctime.tv_sec);
  const bool is_undated = stores_ == MappedStores::undated;
  needs_write_count_ =
      file_.is_block_device() || is_undated || (may_have_writer && age < longest_write);
  if (needs_write_count_ && !file_.is_block_device()) {
    if (!events_ || !events_->count())
      events_.emplace(fd_, is_undated ? IN_MODIFY | IN_CLOSE_WRITE : IN_MODIFY);
    // A disk that stays busy delays only the first reset after each change of the file.
    if (!await_direct_writes(busy_at_.is_unchanged_at(stamp) ? 0s : 1s)) {
      busy_at_ = stamp;
      return;
    }
  }
  write_count_ = count_writes();
  stamp_ = stamp;
}

bool CacheValidator::is_valid() const {
  if (stores_ == MappedStores::dated_at_writeback && !write_back(fd_)) return false;
  // Check for writers before reading the count: a writer that closes sends IN_CLOSE_WRITE first.
  if (stores_ == MappedStores::undated && !has_no_writer()) return false;
  if (needs_write_count_ && (!write_count_ || write_count_ != count_writes())) return false;
  return stamp_.is_unchanged_at(fresh_stamp(file_));
}

/// Writing a page back write-protects it in all mappings, so the next store to it faults.
bool CacheValidator::write_protect_mappings() const {
  switch (stores_) {
    case MappedStores::dated_at_fault: return fdatasync(fd_.get()) == 0;
    case MappedStores::dated_beneath_overlay: {
      // A sync does nothing on a volatile overlay, and succeeds above a tmpfs. FIEMAP writes the
      // underlying file back, and fails unless that file is on a disk.
      fiemap request{};
      request.fm_length = 1;
      request.fm_flags = FIEMAP_FLAG_SYNC;
      return ioctl(fd_.get(), FS_IOC_FIEMAP, &request) == 0;
    }
    case MappedStores::dated_at_writeback:
      // A server's clock may lag, which would make a change in its current tick look old.
      std::this_thread::sleep_for(std::chrono::nanoseconds(FileVersion::usual_granularity));
      return write_back(fd_);
    // `is_valid` checks for writers instead. That check misses the creator of a memfd, so a file
    // with no links is rejected.
    case MappedStores::undated: return fresh_status(file_).stx_nlink > 0;
  }
  return false;
}

/// Linux grants a read lease only while no descriptor and no mapping can write to the file.
bool CacheValidator::has_no_writer() const {
  // If a writer opens the file during the lease, this process gets a signal. The default SIGIO
  // would kill it, whereas SIGURG is ignored. Ending a lease resets the choice of signal.
  if (fcntl(fd_.get(), F_SETSIG, SIGURG) != 0 || fcntl(fd_.get(), F_SETLEASE, F_RDLCK) != 0)
    return false;
  fcntl(fd_.get(), F_SETLEASE, F_UNLCK);
  return true;
}

std::optional<std::uint64_t> CacheValidator::count_writes() const {
  if (file_.is_block_device()) return disk_.changed_sectors();
  return events_ ? events_->count() : std::nullopt;
}

/// A write by `io_submit` sends no IN_MODIFY at its completion, so it must finish before cache
/// lines are read. The disk's count includes other files' requests, so the wait has a timeout.
bool CacheValidator::await_direct_writes(std::chrono::seconds timeout) const {
  // Memory has no write in flight, and a server dates a write when it stores the bytes.
  const bool is_on_disk = stores_ == MappedStores::dated_at_fault ||
                          stores_ == MappedStores::dated_beneath_overlay || disk_.knows_the_disk();
  // A write in flight keeps its file open.
  if (!is_on_disk || has_no_writer()) return true;
  return file_.await_submissions() && disk_.wait_until_idle(timeout);
}

}  // namespace sluice::detail
