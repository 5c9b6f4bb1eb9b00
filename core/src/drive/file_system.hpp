#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "drive/drive.hpp"

namespace sluice::detail {

/// The known behaviour of the file system of one open file. Many file systems accept O_DIRECT but
/// still use a cache, so Sluice assumes nothing about a file system that is not listed here.
class FileSystem {
 public:
  FileSystem() = default;
  /// `fd` must outlive this object.
  FileSystem(int fd, bool is_block_device);

  /// Returns the alignment for O_DIRECT. Throws `unavailable` if O_DIRECT is known to use the page
  /// cache. `name` is for the error message.
  [[nodiscard]] Alignment direct_alignment(const std::string& name) const;
  /// Whether aligned O_DIRECT commands that have just moved `range` are known to have bypassed
  /// every cache.
  [[nodiscard]] bool proves_direct(Direction direction, Extent range) const;
  [[nodiscard]] bool treats_all_ranges_alike() const { return kind_ != Kind::btrfs; }

  /// How far the process's count of bytes read from storage can be trusted.
  enum class ReadCount {
    /// The count is exactly the bytes that were read from the drive.
    exact,
    /// All counted bytes came from the drive, but some reads are missed, such as compressed
    /// extents.
    lower_bound,
    /// The count misses reads or includes cache hits, or there is another cache behind the page
    /// cache.
    meaningless,
  };
  [[nodiscard]] ReadCount read_count() const;

  /// Estimates whether the byte at `offset` is cached, reading at most one page. Returns true if it
  /// cannot tell.
  [[nodiscard]] bool seems_cached(std::uint64_t offset) const;
  /// Whether `cachestat` (Linux 6.5 and later) reports every page of the range as cached. It counts
  /// by folios, which is many times faster than `mincore`.
  [[nodiscard]] bool counts_as_cached(Extent range) const;
  /// Whether reading cached bytes through a mapping is as safe as `pread`. It is not on a network
  /// file system, whose server can invalidate pages at any time, or on tmpfs, where a load from a
  /// hole allocates memory.
  [[nodiscard]] bool suits_mappings() const {
    return read_count() != ReadCount::meaningless && kind_ != Kind::memory;
  }
  [[nodiscard]] bool zeroes_before_it_truncates() const {
    return kind_ == Kind::xfs || kind_ == Kind::overlay;
  }

  /// When a store through a shared mapping updates the file's timestamps.
  enum class MappedStores {
    /// At the first store to a clean page. No other machine writes to the file.
    dated_at_fault,
    /// Like `dated_at_fault`, for the file beneath an overlay, provided that it is on a disk.
    dated_beneath_overlay,
    /// Possibly only when the page is written back, and by a server's clock.
    dated_at_writeback,
    /// Never. Pages are not written back, so they stay writable and a store leaves no trace.
    undated,
  };
  [[nodiscard]] MappedStores mapped_stores() const;
  /// Whether mappings of the descriptor may show different bytes than `pread`. On overlayfs, the
  /// first writer copies the file up, and mappings of older descriptors keep showing the original.
  [[nodiscard]] bool may_map_old_copy() const;

 private:
  enum class Kind { block_device, ext4, xfs, f2fs, btrfs, overlay, memory, other };
  enum class Direct { buffered, unproven, proven };

  void classify_direct_io(std::size_t block_size);
  [[nodiscard]] bool has_encoded_extents(Extent range) const;

  int fd_ = -1;
  Kind kind_ = Kind::other;
  /// The file's ctime when it was opened, if the file may be in a lower layer of an overlay.
  std::optional<std::chrono::nanoseconds> overlay_ctime_;
  Direct direct_ = Direct::unproven;
  Alignment alignment_{page_size(), page_size()};
};

}  // namespace sluice::detail
