#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "drive/file.hpp"
#include "storage/disk_activity.hpp"
#include "storage/write_events.hpp"

namespace sluice::detail {

/// Checks that a file or a block device still holds the bytes that were read from it. The mtime
/// alone cannot show this. A store through a mapping, the completion of a direct write and a write
/// through another device node need not update the mtime, and a program can set it back. The check
/// is conservative: it can fail even though nothing was written.
class CacheValidator {
 public:
  /// `file` must outlive the validator.
  explicit CacheValidator(const File& file);

  /// Starts to track the bytes that are read from now on. The result is reliable only if the next
  /// write would get a new timestamp, as after `ChangeWatch::wait_for_timestamp_tick`.
  void reset();
  [[nodiscard]] bool is_valid() const;

 private:
  /// Returns whether every later store through a mapping will be noticed.
  [[nodiscard]] bool write_protect_mappings() const;
  /// Also returns false if Linux cannot tell.
  [[nodiscard]] bool has_no_writer() const;
  /// Returns a number that changes whenever a write completes, or nothing if the system has none.
  [[nodiscard]] std::optional<std::uint64_t> count_writes() const;
  /// Returns false if a direct write may still be in flight after `timeout`.
  [[nodiscard]] bool await_direct_writes(std::chrono::seconds timeout) const;

  const File& file_;
  FileSystem::MappedStores stores_;
  /// A separate descriptor, for two reasons. A lease needs a read-only descriptor. And a sync of
  /// the file's own descriptor would consume the write error that `Storage::sync` must report.
  Descriptor fd_;
  DiskActivity disk_;
  std::optional<WriteEvents> events_;
  /// The file's stamp when `await_direct_writes` last failed.
  Stamp busy_at_{Stamp::too_recent};

  // The state at the last `reset`.
  Stamp stamp_{Stamp::too_recent};
  bool needs_write_count_ = false;
  std::optional<std::uint64_t> write_count_;
};

}  // namespace sluice::detail
