#include "drive/file_system.hpp"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "base/fail.hpp"
#include "base/sysfs.hpp"
#include "memory/pages.hpp"

namespace sluice::detail {
namespace {

/// Returns the O_DIRECT alignment from statx. Linux before 6.1 and most file systems report none.
/// An alignment of zero means that O_DIRECT falls back to buffered I/O.
std::optional<Alignment> reported_alignment([[maybe_unused]] int fd) {
#ifdef STATX_DIOALIGN
  struct statx status {};
  if (statx(fd, "", AT_EMPTY_PATH, STATX_DIOALIGN, &status) == 0 &&
      (status.stx_mask & STATX_DIOALIGN) != 0)
    return Alignment{status.stx_dio_mem_align, status.stx_dio_offset_align};
#endif
  return std::nullopt;
}

bool has_none_of(int fd, int flags) {
  int set = 0;
  return ioctl(fd, FS_IOC_GETFLAGS, &set) == 0 && (set & flags) == 0;
}

/// Makes the checks that ext4 itself makes before it reports an O_DIRECT alignment.
bool is_plain_ext4_file(int fd) {
  struct stat status {};
  if (!has_none_of(fd, FS_VERITY_FL | FS_ENCRYPT_FL | FS_INLINE_DATA_FL | FS_JOURNAL_DATA_FL) ||
      fstat(fd, &status) != 0)
    return false;
  const std::string disk =
      link_name(fmt::format("/sys/dev/block/{}:{}", major(status.st_dev), minor(status.st_dev)));
  std::ifstream options("/proc/fs/ext4/" + disk + "/options");
  if (!options) return false;
  for (std::string option; options >> option;) {
    if (option == "data=journal") return false;
  }
  return true;
}

/// Tests with RWF_NOWAIT whether a byte is cached. Unlike mincore, this works for other users'
/// files.
bool reads_without_waiting(int fd, std::uint64_t offset) {
  const auto blocks_read = [] {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_inblock;
  };
  std::byte sample{};
  const iovec into{&sample, 1};
  const auto before = blocks_read();
  if (preadv2(fd, &into, 1, static_cast<off_t>(offset), RWF_NOWAIT) < 0) return errno != EAGAIN;
  // A cache miss starts a read, which a fast drive can finish in time for the call to succeed.
  return blocks_read() == before;
}

bool is_resident(int fd, std::uint64_t offset) {
  try {
    return Pages::of_files({{{fd, {offset, 1}}}}, "").resident_fraction({0, 1}) > 0;
  } catch (const Error&) {
    return true;
  }
}

std::optional<std::chrono::nanoseconds> ctime_of(int fd) {
  struct stat status {};
  if (fstat(fd, &status) != 0) return std::nullopt;
  return std::chrono::seconds(status.st_ctim.tv_sec) +
         std::chrono::nanoseconds(status.st_ctim.tv_nsec);
}

}  // namespace

FileSystem::FileSystem(int fd, bool is_block_device) : fd_(fd) {
  struct statfs status {};
  if (is_block_device) {
    kind_ = Kind::block_device;
  } else if (fstatfs(fd, &status) == 0) {
    switch (static_cast<std::uint32_t>(status.f_type)) {
      case EXT4_SUPER_MAGIC: kind_ = Kind::ext4; break;
      case XFS_SUPER_MAGIC: kind_ = Kind::xfs; break;
      case F2FS_SUPER_MAGIC: kind_ = Kind::f2fs; break;
      case BTRFS_SUPER_MAGIC: kind_ = Kind::btrfs; break;
      case OVERLAYFS_SUPER_MAGIC: kind_ = Kind::overlay; break;
      case TMPFS_MAGIC:
      case HUGETLBFS_MAGIC:
      case RAMFS_MAGIC: kind_ = Kind::memory; break;
      default: break;
    }
  }
  classify_direct_io(static_cast<std::size_t>(status.f_bsize));
  if (kind_ == Kind::overlay && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
    overlay_ctime_ = ctime_of(fd);
}

FileSystem::MappedStores FileSystem::mapped_stores() const {
  switch (kind_) {
    case Kind::memory: return MappedStores::undated;
    case Kind::overlay: return MappedStores::dated_beneath_overlay;
    case Kind::block_device:
    case Kind::other: return MappedStores::dated_at_writeback;
    default: return MappedStores::dated_at_fault;
  }
}

bool FileSystem::may_map_old_copy() const {
  return overlay_ctime_ && overlay_ctime_ != ctime_of(fd_);
}

void FileSystem::classify_direct_io(std::size_t block_size) {
  const std::optional<Alignment> reported = reported_alignment(fd_);
  if (kind_ == Kind::memory || (reported && reported->block == 0)) {
    direct_ = Direct::buffered;
    return;
  }
  bool is_proven = false;
  switch (kind_) {
    case Kind::block_device:
    case Kind::xfs: is_proven = true; break;
    case Kind::ext4: is_proven = reported || is_plain_ext4_file(fd_); break;
    case Kind::f2fs: is_proven = reported.has_value(); break;
    case Kind::btrfs: is_proven = has_none_of(fd_, FS_VERITY_FL); break;
    // overlayfs forwards the alignment of the underlying file system. Of the file systems that
    // report an alignment, only local ones support FIEMAP, and ZFS does not.
    case Kind::overlay: is_proven = reported && !has_encoded_extents({0, 1}); break;
    // ZFS serves O_DIRECT from its own cache up to 2.2, and sometimes in later versions. Lustre may
    // use a bounce buffer, and nothing is known about a FUSE daemon or a server.
    default: break;
  }
  if (!is_proven) return;
  direct_ = Direct::proven;
  if (kind_ == Kind::btrfs || kind_ == Kind::f2fs) {
    // Both file systems silently accept a finer alignment, and fall back to buffered I/O for it.
    alignment_ = {block_size, block_size};
  } else if (reported) {
    // Some drivers report a smaller memory alignment than they need when a segment is split.
    alignment_ = {std::max<std::size_t>(reported->memory, 512), reported->block};
  }
}

Alignment FileSystem::direct_alignment(const std::string& name) const {
  if (direct_ != Direct::buffered) return alignment_;
  fail(ErrorKind::unavailable,
       "O_DIRECT would not bypass the page cache on the file system of {} (tmpfs, for one)", name);
}

/// Also returns true if the file system does not support FIEMAP.
bool FileSystem::has_encoded_extents(Extent range) const {
  constexpr std::size_t most_extents = 64;
  alignas(fiemap) std::array<std::byte, sizeof(fiemap) + most_extents * sizeof(fiemap_extent)> room;
  for (std::uint64_t at = range.offset; at < range.end();) {
    room = {};
    auto* map = reinterpret_cast<fiemap*>(room.data());
    map->fm_start = at;
    map->fm_length = range.end() - at;
    map->fm_extent_count = most_extents;
    if (ioctl(fd_, FS_IOC_FIEMAP, map) != 0) return true;
    for (std::size_t i = 0; i < map->fm_mapped_extents; ++i) {
      const fiemap_extent& extent = map->fm_extents[i];
      if ((extent.fe_flags & (FIEMAP_EXTENT_ENCODED | FIEMAP_EXTENT_DATA_INLINE)) != 0) return true;
      at = extent.fe_logical + extent.fe_length;
    }
    if (map->fm_mapped_extents < most_extents) break;
  }
  return false;
}

bool FileSystem::proves_direct(Direction direction, Extent range) const {
  if (direct_ != Direct::proven) return false;
  // btrfs buffers reads of compressed extents. Some versions also buffer writes that have checksums
  // or go to several drives. They then drop the pages, so the fallback cannot be detected.
  return kind_ != Kind::btrfs || (direction == Direction::read && !has_encoded_extents(range));
}

FileSystem::ReadCount FileSystem::read_count() const {
  switch (kind_) {
    case Kind::other: return ReadCount::meaningless;
    case Kind::overlay:
      return direct_ == Direct::proven ? ReadCount::exact : ReadCount::meaningless;
    case Kind::btrfs:
    case Kind::f2fs: return ReadCount::lower_bound;
    default: return ReadCount::exact;
  }
}

bool FileSystem::counts_as_cached(Extent range) const {
  // cachestat has this number on every architecture, and older headers lack it.
  constexpr long cachestat = 451;
  const std::array asked{range.offset, range.size};
  std::array<std::uint64_t, 5> counts{};
  return syscall(cachestat, fd_, asked.data(), counts.data(), 0) == 0 &&
         counts[0] == divide_up(range.end(), page_size()) - range.offset / page_size();
}

bool FileSystem::seems_cached(std::uint64_t offset) const {
  // overlayfs, FUSE, ZFS and Lustre lack RWF_NOWAIT, and NFS may report that every read would
  // block.
  if (kind_ == Kind::overlay) return direct_ != Direct::proven || is_resident(fd_, offset);
  return kind_ == Kind::other || reads_without_waiting(fd_, offset);
}

}  // namespace sluice::detail
