#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace sluice::detail {

/// Tells whether a file has been written to, on any machine.
struct FileVersion {
  /// Nothing unless the name itself is a regular file.
  [[nodiscard]] static std::optional<FileVersion> of(const std::filesystem::path& file);
  /// For a file that is about to be written. Its time lies a little in the past, so that even a
  /// coarse clock gives any later write another.
  [[nodiscard]] static FileVersion for_new_file(std::uint64_t size);

  [[nodiscard]] bool is_still_that_of(const std::filesystem::path& file) const;
  /// Gives a file this time, if the file system allows that.
  void stamp(int fd) const;

  std::uint64_t size = 0;
  std::uint64_t nanoseconds = 0;
};

}  // namespace sluice::detail
