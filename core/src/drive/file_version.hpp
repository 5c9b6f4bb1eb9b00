#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <optional>

namespace sluice::detail {

/// A file's size and one of its times. Every test of whether a file has changed compares two of
/// these.
struct FileVersion {
  /// Some file systems count hundredths of a second. Lustre counts seconds, and FAT every other.
  static constexpr std::int64_t usual_grain = 10'000'000;

  /// Linux dates changes by this clock, which moves every few milliseconds.
  [[nodiscard]] static std::int64_t clock_nanoseconds();

  /// `time` is the time of the last write, or that of the last change of any kind.
  [[nodiscard]] static FileVersion with(const struct statx& status, statx_timestamp time);
  /// By its last write. Nothing unless the name itself is a regular file.
  [[nodiscard]] static std::optional<FileVersion> of(const std::filesystem::path& file);
  /// For a file that is about to be written. Its time lies a little in the past, so that even a
  /// coarse clock gives any later write another.
  [[nodiscard]] static FileVersion for_new_file(std::uint64_t size);

  bool operator==(const FileVersion&) const = default;
  /// Whether a change at the time `now` could have left the file with this version.
  [[nodiscard]] bool is_too_recent(std::int64_t now) const;
  /// Whether `seen` is this version, as any machine may see it.
  [[nodiscard]] bool matches(const FileVersion& seen) const;
  [[nodiscard]] bool is_still_that_of(const std::filesystem::path& file) const;
  /// Gives a file this time, if the file system allows that.
  void stamp(int fd) const;

  std::uint64_t size = 0;
  std::uint64_t nanoseconds = 0;
};

}  // namespace sluice::detail
