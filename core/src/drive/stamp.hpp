#pragma once

#include <cstdint>

#include "drive/file_version.hpp"

namespace sluice::detail {

/// A hash of the `FileVersion`s of some files at one moment. It is one word, so threads can share
/// it atomically.
struct Stamp {
  /// The value for a file that changed so recently that its next change may get the same timestamp.
  static constexpr std::uint64_t too_recent = 0;

  /// The default value stands for storage that cannot be truncated.
  std::uint64_t word = 1;

  /// `now` must have been read from `FileVersion`'s clock before the file's status was queried.
  [[nodiscard]] static Stamp of(FileVersion version, std::int64_t now) {
    if (version.is_too_recent(now)) return {too_recent};
    return Stamp{version.nanoseconds}.with({version.size + 1});
  }

  /// Combines two stamps.
  [[nodiscard]] Stamp with(Stamp other) const {
    if (word == too_recent || other.word == too_recent) return {too_recent};
    return {(word * 0x9e3779b97f4a7c15 + other.word) * 2 + 1};
  }

  /// Whether the files are certainly unchanged between this stamp and `later`.
  [[nodiscard]] bool is_unchanged_at(Stamp later) const {
    return word != too_recent && word == later.word;
  }
};

}  // namespace sluice::detail
