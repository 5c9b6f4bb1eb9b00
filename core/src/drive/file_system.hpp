#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "drive/drive.hpp"

namespace sluice::detail {

/// What the file system under one open file is known to do. Many take O_DIRECT and serve it from a
/// cache all the same, so nothing is claimed of one that is not listed here.
class FileSystem {
 public:
  FileSystem() = default;
  /// `fd` outlives it.
  FileSystem(int fd, bool is_block_device);

  /// Throws `unavailable` if O_DIRECT is known to go through the page cache. `name` is for that.
  [[nodiscard]] Alignment direct_alignment(const std::string& name) const;
  /// Whether aligned commands that have just moved `range` with O_DIRECT went past every cache.
  [[nodiscard]] bool proves_direct(Direction direction, Extent range) const;
  [[nodiscard]] bool treats_all_ranges_alike() const { return kind_ != Kind::btrfs; }

  /// How far the process's count of bytes read from storage can be trusted.
  enum class ReadCount {
    /// It shows just what has come from the drive.
    exact,
    /// What it shows has come from the drive, but it misses some, such as compressed bytes.
    lower_bound,
    /// It misses reads or counts cache hits, or another cache lies behind Linux's own.
    meaningless,
  };
  [[nodiscard]] ReadCount read_count() const;

  /// A guess, which reads at most one page. Where it cannot tell, the answer is yes.
  [[nodiscard]] bool seems_cached(std::uint64_t offset) const;
  /// Whether Linux, from 6.5 on, counts every page of the range as cached. It counts by folios, and
  /// so many times faster than `mincore` does.
  [[nodiscard]] bool counts_as_cached(Extent range) const;
  /// Whether a mapping of cached bytes is as good as `pread`. A server can take pages away at any
  /// time, and on tmpfs a load from a hole uses up memory.
  [[nodiscard]] bool suits_mappings() const {
    return read_count() != ReadCount::meaningless && kind_ != Kind::memory;
  }
  [[nodiscard]] bool zeroes_before_it_truncates() const {
    return kind_ == Kind::xfs || kind_ == Kind::overlay;
  }

  /// How a store through a shared mapping comes to move the file's timestamps.
  enum class MappedStores {
    /// The first store to a clean page does, and no host but this one writes.
    dated_at_fault,
    /// The same holds for the file beneath an overlay, if that lies on a disk.
    dated_beneath_overlay,
    /// A store may be dated only when its page is written back, and by a server's clock.
    dated_at_writeback,
    /// Pages are never written back, so they stay writable and a store leaves no trace.
    undated,
  };
  [[nodiscard]] MappedStores mapped_stores() const;
  /// Whether mappings of the descriptor may show other bytes than `pread`. The first writer of a
  /// file in an overlay gets a copy, and mappings of older descriptors stay with the original.
  [[nodiscard]] bool may_map_old_copy() const;

 private:
  enum class Kind { block_device, ext4, xfs, f2fs, btrfs, overlay, memory, other };
  enum class Direct { buffered, unproven, proven };

  void judge_direct(std::size_t block_size);
  [[nodiscard]] bool has_encoded_extents(Extent range) const;

  int fd_ = -1;
  Kind kind_ = Kind::other;
  /// The file's ctime at the opening, if it may lie in a lower layer of an overlay.
  std::optional<std::chrono::nanoseconds> overlay_ctime_;
  Direct direct_ = Direct::unproven;
  Alignment alignment_{page_size(), page_size()};
};

}  // namespace sluice::detail
