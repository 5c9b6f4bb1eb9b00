#include "drive/file.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include <algorithm>
#include <limits>
#include <tuple>

#include "base/fail.hpp"
#include "drive/folder.hpp"
#include "drive/uring_queue.hpp"

namespace sluice::detail {
namespace {

int access_flags(Mode mode) { return mode == Mode::read ? O_RDONLY : O_RDWR; }

void require_storage(const std::string& name, mode_t type) {
  if (S_ISREG(type) || S_ISBLK(type)) return;
  fail(ErrorKind::io, "{} is {}, not a file or a block device", name,
       S_ISDIR(type)    ? "a directory"
       : S_ISFIFO(type) ? "a FIFO (a pipe)"
       : S_ISSOCK(type) ? "a socket"
                        : "a character device");
}

Descriptor open_in_place(const std::string& name, Mode mode) {
  // Check the type before opening: opening a FIFO blocks, and opening a device can have side
  // effects.
  struct stat status {};
  const bool exists = stat(name.c_str(), &status) == 0;
  if (exists) require_storage(name, status.st_mode);
  const bool exclusive = exists && S_ISBLK(status.st_mode) && mode != Mode::read;
  const bool creates = mode == Mode::create && !exists;
  const int flags = access_flags(mode) | (exclusive ? O_EXCL : 0) | (creates ? O_CREAT : 0);
  if (Descriptor file = Descriptor::open(name, flags, DEFFILEMODE)) return file;
  fail_system(ErrorKind::io, errno, "cannot open {}{}{}", name,
              mode == Mode::read ? "" : " for writing",
              exclusive && errno == EBUSY ? " (it is mounted, or held by another program)" : "");
}

std::filesystem::path absolute_path_of(const std::string& name) {
  if (name.empty()) fail(ErrorKind::invalid_argument, "the file's name is empty");
  std::error_code error;
  std::filesystem::path absolute = std::filesystem::absolute(name, error);
  if (error) fail_system(ErrorKind::io, error.value(), "cannot tell which folder {} is in", name);
  return absolute;
}

void require_synced(int result, const std::string& name) {
  if (result != 0) fail_system(ErrorKind::io, errno, "cannot make {} durable", name);
}

}  // namespace

File::File(const std::string& name, Mode mode, Links links)
    : Drive(name),
      mode_(mode),
      absolute_name_(absolute_path_of(name)),
      can_be_replaced_(mode != Mode::replace && absolute_name_.parent_path() != "/proc/self/fd") {
  if (mode != Mode::read) syncs_.emplace();
  fd_ = mode == Mode::replace ? replacement_.emplace(name, links).create()
                              : open_in_place(name, mode);
  if (fstat(fd(), &identity_) != 0) fail_system(ErrorKind::io, errno, "cannot examine {}", name);
  require_storage(name, identity_.st_mode);
  char first = 0;
  if (identity_.st_size == 0 && !is_block_device() && pread(fd(), &first, 1, 0) > 0 &&
      File::size() == 0) {
    fail(ErrorKind::io, "{} has content but no size, as files in /proc do; copy it first", name);
  }
  file_system_ = FileSystem(fd(), is_block_device());
  set_traits({.is_file = true,
              .grows = !is_block_device(),
              .may_be_mapped = file_system_.suits_mappings()});
  if (mode != Mode::read) resolved_name_ = resolved_name();
  has_name_to_sync_ = mode == Mode::create && !is_block_device();
}

File::~File() {
  // A network file system writes back at `close`, which is its only chance to report a failure.
  if (mode_ != Mode::read && close(fd_.release()) != 0 && errno != EINTR && !replacement_) {
    print_warning(fmt::format("what was written to {} may be lost: {}", name(),
                              std::generic_category().message(errno)));
  }
}

std::filesystem::path File::resolved_name() const {
  if (!resolved_name_.empty()) return resolved_name_;
  std::error_code nameless;
  std::filesystem::path resolved = std::filesystem::canonical(absolute_name_, nameless);
  return nameless ? absolute_name_ : resolved;
}

void File::read_ahead(Extent range) const {
  posix_fadvise(fd(), static_cast<off_t>(range.offset), static_cast<off_t>(range.size),
                POSIX_FADV_WILLNEED);
}

File::Status File::query_status(StatMode how) {
  Status seen{};
  if (is_block_device()) {
    if (ioctl(fd(), BLKGETSIZE64, &seen.size) != 0)
      fail_system(ErrorKind::io, errno, "cannot tell the size of {}", name());
  } else {
    const std::int64_t clock = FileVersion::clock_nanoseconds();
    // Do not ask for the ctime just after a write. After each such query, Linux gives the next
    // write a fine-grained timestamp, and journals it.
    const std::int64_t since_write = clock - last_write_.load(std::memory_order_relaxed);
    const bool is_recent = since_write >= 0 && since_write <= FileVersion::usual_granularity;
    const unsigned wanted = STATX_INO | STATX_SIZE | (is_recent ? 0 : STATX_CTIME);
    // One call by name returns the size, and shows whether the name still refers to this file. A
    // file that has only been unlinked stays usable, since no newer file has taken its place.
    struct statx now;
    if (how != StatMode::by_name || !can_be_replaced_.load(std::memory_order_relaxed) ||
        statx(AT_FDCWD, absolute_name_.c_str(), AT_NO_AUTOMOUNT, wanted, &now) != 0) {
      if (statx(thread_descriptors_.current(), "", AT_EMPTY_PATH, wanted, &now) != 0)
        fail_system(ErrorKind::io, errno, "cannot examine {}", name());
    } else if (now.stx_ino != identity_.st_ino ||
               makedev(now.stx_dev_major, now.stx_dev_minor) != identity_.st_dev) {
      fail(ErrorKind::replaced, "{} was replaced since it was opened; open it again", name());
    }
    seen = {now.stx_size, is_recent ? Stamp{Stamp::too_recent}
                                    : Stamp::of(FileVersion::with(now, now.stx_ctime), clock)};
  }
  // Store only values that changed, so that readers of an unchanged file can share the cache line.
  if (last_seen_size() != seen.size) last_seen_size_.store(seen.size, std::memory_order_relaxed);
  if (last_stamp().word != seen.stamp.word)
    last_stamp_.store(seen.stamp.word, std::memory_order_relaxed);
  return seen;
}

void File::await_truncation() const {
  // XFS zeroes the end of the last page before it changes the size. It holds a lock meanwhile, and
  // any read waits for that lock, even a read past the end of the file.
  if (!file_system_.zeroes_before_it_truncates()) return;
  std::byte none{};
  std::ignore = pread(fd(), &none, 1, std::numeric_limits<off_t>::max() - 1);
}

void File::await_buffered_writes() const {
  // A writer holds the file's lock. SEEK_DATA takes that lock on ext4, btrfs and tmpfs. On XFS, the
  // read in `await_truncation` takes it.
  lseek(fd(), std::numeric_limits<off_t>::max() - 1, SEEK_DATA);
  await_truncation();
}

bool File::await_submissions() const {
  // A direct writer holds the file's lock, perhaps shared, until it has submitted all requests.
  // Removing an attribute takes that lock exclusively, even if there is no such attribute.
  return fremovexattr(fd(), "user.sluice.never-set") == 0 || errno != EROFS;
}

std::shared_ptr<const TruncationCanary> File::canary_for(std::uint64_t size) {
  const std::lock_guard lock(canary_->mutex);
  auto& current = canary_->current;
  const std::uint64_t whole = std::max(size, last_seen_size());
  // If the file has grown by a page, a new canary can watch more of it.
  if (!current || current->is_known_dead() ||
      (current->watched_bytes() < size && whole > round_up(current->size(), page_size())))
    current = std::make_shared<const TruncationCanary>(*this, whole);
  return current;
}

void File::before_write(Extent range) {
  if (const std::int64_t now = FileVersion::clock_nanoseconds(); now != last_write_)
    last_write_.store(now, std::memory_order_relaxed);
  // Check the limit here. Linux would shorten a direct write to an unaligned size and then reject
  // it as invalid, and it kills a process that keeps writing past the limit.
  if (rlimit limit{};
      !is_block_device() && getrlimit(RLIMIT_FSIZE, &limit) == 0 && range.end() > limit.rlim_cur) {
    fail_system(ErrorKind::io, EFBIG, "cannot write {} past the {} bytes that 'ulimit -f' allows",
                name(), limit.rlim_cur);
  }
}

void File::sync() {
  if (!syncs_) return;
  std::optional<FolderOf> folder;
  if (has_name_to_sync_) folder.emplace(resolved_name_);
  syncs_->run(name(), [&] {
    require_synced(fdatasync(fd()), name());
    if (folder) folder->sync(fd());
  });
  has_name_to_sync_ = false;
}

void File::sync_with_attributes() {
  syncs_->run(name(), [&] { require_synced(fsync(fd()), name()); });
}

void File::commit(bool& is_published) {
  // Open the folder first, so that running out of descriptors leaves the old file in place.
  const FolderOf folder(replacement_->destination());
  // The old file's permissions may have changed since this file was opened.
  replacement_->copy_permissions(fd_);
  sync_with_attributes();
  replacement_->put_in_place(fd_);
  is_published = true;
  can_be_replaced_ = true;
  syncs_->run(name(), [&] { folder.sync(fd()); });
}

void File::move(Command command) {
  // Larger reads are too infrequent to contend, and benefit from the shared descriptor's read-ahead
  // state.
  constexpr std::size_t largest_small_read = 32 * kib;
  const bool is_small = command.direction == Direction::read && command.size <= largest_small_read;
  move_by_calls(is_small ? thread_descriptors_.for_small_read() : fd(), name(), command);
}

Descriptor File::reopen(bool uncached) const {
  if (uncached) (void)file_system_.direct_alignment(name());
  if (Descriptor again =
          Descriptor::open(fd_.proc_path(), access_flags(mode_) | (uncached ? O_DIRECT : 0)))
    return again;
  fail_system(ErrorKind::unavailable, errno, "cannot open {} {}", name(),
              uncached ? "with O_DIRECT" : "again");
}

const File::Direct& File::direct() {
  if (has_direct_) return *direct_;
  Direct opened{reopen(true), file_system_.direct_alignment(name())};
  const auto lock = lock_against_fork();
  if (!direct_) direct_ = std::move(opened);
  has_direct_ = true;
  return *direct_;
}

Receipt File::receipt(Direction direction, Extent range, IoMode mode,
                      const PreparedBuffer* buffer) {
  if (mode == IoMode::blocking || file_system_.proves_direct(direction, range))
    return Drive::receipt(direction, range, mode, buffer);
  Receipt unproven;
  unproven.add(mode == IoMode::queued_in_place ? Route::direct_unproven : Route::staged,
               range.size);
  return unproven;
}

void File::require_queues() {
  if (has_had_queue_) return;
  (void)open_queue(1, nullptr, QueueWait::unlimited);
  has_had_queue_ = true;
}

Alignment File::queue_alignment(Direction direction) {
  Alignment alignment = direct().alignment;
  // A write's unaligned edges go through the page cache, and must share no page with its direct
  // part.
  if (direction == Direction::write) alignment.block = std::max(alignment.block, page_size());
  return alignment;
}

std::unique_ptr<IoQueue> File::open_queue(unsigned depth, PreparedBuffer* buffer,
                                          QueueWait /*wait*/) {
  return open_uring_queue(direct_fd(), name(), depth, buffer);
}

std::unique_ptr<PreparedBuffer> File::prepare(ConstSpan buffer, Access /*access*/) {
  return register_with_uring(buffer);
}

bool File::is_same_as(const File& other) const {
  if (is_block_device() && other.is_block_device())
    return identity_.st_rdev == other.identity_.st_rdev;
  return identity_.st_dev == other.identity_.st_dev && identity_.st_ino == other.identity_.st_ino;
}

void File::extend_to(std::uint64_t size) {
  if (size == 0 || query_status(StatMode::by_descriptor).size >= size) return;
  // If the file system lacks fallocate, the gap stays unreadable until it is written.
  if (fallocate(fd(), 0, static_cast<off_t>(size - 1), 1) != 0 && errno != EOPNOTSUPP)
    fail_system(ErrorKind::io, errno, "cannot extend {} to {} bytes", name(), size);
}

}  // namespace sluice::detail
