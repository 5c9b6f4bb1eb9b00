#include "formats/open_file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "codecs/checksums.hpp"
#include "formats/chunk_cache.hpp"
#include "schedule/background_writes.hpp"
#include "schedule/operation.hpp"
#include "storage/target_name.hpp"

namespace sluice::detail {
namespace {

Storage open_after_saves(const std::string& name) {
  await_saves_of(name);
  return storage_of_arrays(name, Mode::read);
}

bool has_exclusive_flock(int fd) {
  // NFS emulates `flock` with a lock on all bytes, and drops its cache of the file whenever a lock
  // is taken. So only test for the lock there.
  if (struct statfs system{}; fstatfs(fd, &system) == 0 && system.f_type == NFS_SUPER_MAGIC) {
    struct flock first_byte {};
    first_byte.l_type = F_RDLCK;
    first_byte.l_len = 1;
    return fcntl(fd, F_OFD_GETLK, &first_byte) == 0 && first_byte.l_type != F_UNLCK;
  }
  if (flock(fd, LOCK_SH | LOCK_NB) != 0) return errno == EWOULDBLOCK;
  flock(fd, LOCK_UN);
  return false;
}

}  // namespace

Storage storage_of_arrays(const std::string& name, Mode mode, Links links) {
  if (TargetName(name).is_controller()) {
    fail(ErrorKind::invalid_argument,
         "arrays are kept in files, and {} names a controller; for a file, put ./ before it", name);
  }
  return storage_of({std::make_shared<File>(name, mode, links)}, mode);
}

OpenFile::OpenFile(const std::string& name, const OpenOptions& options)
    : storage_(open_after_saves(name)), options_(options) {
  const std::int64_t now = FileVersion::clock_nanoseconds();
  const struct statx first = status();
  opened_ = FileVersion::with(first, first.stx_mtime);
  device_ = makedev(first.stx_dev_major, first.stx_dev_minor);
  inode_ = first.stx_ino;
  is_early_ = opened_.is_too_recent(now);
  if (!S_ISREG(first.stx_mode))
    fail(ErrorKind::invalid_argument, "arrays are kept in files, and {} is a device", name);
  std::string head(std::min<std::uint64_t>(size(), 4 * kib), '\0');
  read_into({0, head.size()}, reinterpret_cast<std::byte*>(head.data()));
  head_ = std::move(head);
}

OpenFile::~OpenFile() { drop_cached_chunks(*this); }

const std::filesystem::path& OpenFile::path() const {
  return storage_.state()->file->absolute_name();
}

std::filesystem::path OpenFile::resolved_path() const {
  return storage_.state()->file->resolved_name();
}

struct statx OpenFile::status() const {
  struct statx now {};
  if (statx(storage_.state()->file->fd(), "", AT_EMPTY_PATH, STATX_BASIC_STATS, &now) != 0)
    fail_system(ErrorKind::io, errno, "cannot examine {}", name());
  return now;
}

bool OpenFile::is_same_file(int fd) const {
  struct stat other {};
  return fstat(fd, &other) == 0 && other.st_dev == device_ && other.st_ino == inode_;
}

void OpenFile::require_inside(Extent range, std::string_view what) const {
  if (holds(range)) return;
  fail(ErrorKind::wrong_bytes, "{} is cut off: it has {} bytes, and {} needs {} from offset {} on",
       name(), size(), what, range.size, range.offset);
}

std::string OpenFile::read(Extent range, std::string_view what) const {
  std::string bytes = read_values(range, what);
  if (range.end() > head_.size()) note_metadata(range, bytes.data());
  return bytes;
}

void OpenFile::read_into(Extent range, std::byte* bytes) const {
  if (range.end() <= head_.size())
    return (void)head_.copy(reinterpret_cast<char*>(bytes), range.size, range.offset);
  read_values_into(range, bytes);
  note_metadata(range, bytes);
}

void OpenFile::read_values_into(Extent range, std::byte* bytes) const {
  storage_.state()->file->move({Direction::read, bytes, range.size, range.offset});
}

void OpenFile::note_metadata(Extent range, const void* bytes) const {
  if (!is_early_ || range.size == 0) return;
  const std::uint64_t sum = checksum(bytes, range.size);
  const auto lock = lock_against_fork();
  early_metadata_.emplace(range.offset, range.size, sum);
}

bool OpenFile::has_same_metadata(std::int64_t now) const {
  if (!is_early_) return true;
  auto lock = lock_against_fork();
  const auto noted = early_metadata_;
  lock.unlock();
  std::vector<std::byte> bytes;
  for (const auto& [offset, size, sum] : noted) {
    bytes.resize(size);
    read_values_into({offset, size}, bytes.data());
    if (checksum(bytes.data(), size) != sum) return false;
  }
  if (!opened_.is_too_recent(now)) is_early_ = false;
  return true;
}

std::string OpenFile::read_values(Extent range, std::string_view what) const {
  require_inside(range, what);
  if (range.end() <= head_.size()) return head_.substr(range.offset, range.size);
  std::string bytes(range.size, '\0');
  Operation(Direction::read, {{bytes.data(), bytes.size(), Space::host}}, *storage_.state(),
            range.offset, {.page_cache = PageCache::use})
      .run();
  return bytes;
}

void OpenFile::read_written_parts(Extent range, const Progress& progress) const {
  constexpr std::uint64_t part_bytes = 4 * mib;
  for (std::uint64_t at = range.offset; at < range.end(); at += part_bytes) {
    const off_t written = lseek(storage_.state()->file->fd(), static_cast<off_t>(at), SEEK_DATA);
    if (written < 0 && errno == ENXIO) return;
    at = std::clamp<std::uint64_t>(std::max<off_t>(written, 0), at, range.end());
    progress();
    (void)read_values({at, std::min(part_bytes, range.end() - at)}, "an array");
  }
}

void OpenFile::fail_as_being_written() const {
  throw Error(ErrorKind::io,
              fmt::format("cannot read {} while a program has it open for writing", name()),
              EWOULDBLOCK);
}

void OpenFile::require_unlocked() const {
  // The user can tell libhdf5 to ignore locks with this variable, so honour it too.
  const char* setting = secure_getenv("HDF5_USE_FILE_LOCKING");
  const std::string_view locking = setting != nullptr ? setting : "";
  if (locking != "FALSE" && locking != "0" && has_exclusive_flock(storage_.state()->file->fd()))
    fail_as_being_written();
}

void OpenFile::require_current() const {
  require_unchanged();
  if (checks_locks_) require_unlocked();
}

void OpenFile::require_unchanged() const {
  const std::int64_t now = FileVersion::clock_nanoseconds();
  const struct statx seen = status();
  if (FileVersion::with(seen, seen.stx_mtime) != opened_ || !has_same_metadata(now)) {
    fail(ErrorKind::replaced, "{} has been written to since it was opened; open it again", name());
  }
}

}  // namespace sluice::detail
