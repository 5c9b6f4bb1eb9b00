#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <optional>

namespace sluice::detail {

/// A file's size and one of its timestamps. Every test of whether a file has changed compares two
/// FileVersions.
struct FileVersion {
  /// The usual timestamp granularity in nanoseconds, which allows for file systems that count
  /// hundredths of a second. Lustre's granularity is 1 s, and FAT's is 2 s.
  static constexpr std::int64_t usual_granularity = 10'000'000;

  /// Reads the coarse clock that Linux uses for file timestamps. It ticks every few milliseconds.
  [[nodiscard]] static std::int64_t clock_nanoseconds();

  /// `time` is the mtime or the ctime of `status`.
  [[nodiscard]] static FileVersion with(const struct statx& status, statx_timestamp time);
  /// Returns the size and mtime of `file`, or nothing unless it is a regular file. Symbolic links
  /// are not followed.
  [[nodiscard]] static std::optional<FileVersion> of(const std::filesystem::path& file);
  /// Returns a version for a file that is about to be written. The time is slightly in the past, so
  /// that any later write gets a different time, even from a coarse clock.
  [[nodiscard]] static FileVersion for_new_file(std::uint64_t size);

  bool operator==(const FileVersion&) const = default;
  /// Whether the timestamp is so close to `now` that a further change might not alter it.
  [[nodiscard]] bool is_too_recent(std::int64_t now) const;
  /// Whether `seen` equals this version, allowing for a machine that sees only whole seconds.
  [[nodiscard]] bool matches(const FileVersion& seen) const;
  [[nodiscard]] bool is_still_that_of(const std::filesystem::path& file) const;
  /// Sets a file's mtime to this version's time, if the file system allows it.
  void stamp(int fd) const;

  std::uint64_t size = 0;
  std::uint64_t nanoseconds = 0;
};

}  // namespace sluice::detail
