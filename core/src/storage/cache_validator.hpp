#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "drive/file.hpp"
#include "storage/write_events.hpp"

namespace sluice::detail {

/// Proves that a file or a block device still holds the bytes that were read from it. Its mtime
/// cannot: a store through a mapping, the end of a direct write and a write to another device node
/// need not move that time, and a program can set it back. A failed proof does not show a write.
class CacheValidator {
 public:
  /// `file` outlives the validator.
  explicit CacheValidator(const File& file);

  /// Starts a new proof, for the bytes that are read from now on. It holds only if the next write
  /// would get a new time, as after `ChangeWatch::wait_for_timestamp_tick`.
  void reset();
  [[nodiscard]] bool is_valid() const;

 private:
  /// Returns whether every later store through a mapping will be noticed.
  [[nodiscard]] bool write_protect_mappings() const;
  /// False also if Linux does not say.
  [[nodiscard]] bool has_no_writer() const;
  /// A number that changes when a write ends. Empty if the system keeps none.
  [[nodiscard]] std::optional<std::uint64_t> count_writes() const;
  void wait_for_idle_disk() const;

  const File& file_;
  FileSystem::MappedStores stores_;
  /// A lease needs a read-only descriptor, and a sync of the file's own would use up the report of
  /// a lost write that `Storage::sync` owes the program.
  Descriptor fd_;
  /// The sysfs folder of the whole disk. It does not exist for a file system without one.
  std::filesystem::path disk_;
  std::optional<WriteEvents> events_;

  // As `reset` found them.
  Stamp stamp_{Stamp::too_recent};
  bool needs_write_count_ = false;
  std::optional<std::uint64_t> write_count_;
};

}  // namespace sluice::detail
