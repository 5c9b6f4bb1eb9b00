#pragma once

#include <cstdint>

#include "drive/file_version.hpp"

namespace sluice::detail {

/// The `FileVersion`s of some files at one moment, folded into one word that threads can share.
struct Stamp {
  /// That of a file which changed so lately that its next change may get the same time.
  static constexpr std::uint64_t too_recent = 0;

  /// That of storage which nobody can truncate.
  std::uint64_t word = 1;

  /// `now` was read from `FileVersion`'s clock before the file's status was taken.
  [[nodiscard]] static Stamp of(FileVersion version, std::int64_t now) {
    if (version.is_too_recent(now)) return {too_recent};
    return Stamp{version.nanoseconds}.with({version.size + 1});
  }

  /// For both together.
  [[nodiscard]] Stamp with(Stamp other) const {
    if (word == too_recent || other.word == too_recent) return {too_recent};
    return {(word * 0x9e3779b97f4a7c15 + other.word) * 2 + 1};
  }

  /// Whether nothing has changed between this and a `later` one.
  [[nodiscard]] bool vouches_for(Stamp later) const {
    return word != too_recent && word == later.word;
  }
};

}  // namespace sluice::detail
