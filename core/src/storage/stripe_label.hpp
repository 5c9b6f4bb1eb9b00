#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "drive/file.hpp"

namespace sluice::detail {

/// What a file says of the stripe set that it belongs to. It is one line of text, in an extended
/// attribute or, on a file system that has none, in a hidden file beside the member.
struct StripeLabel {
  /// A random number that all members of the set have in common.
  std::uint64_t set = 0;
  std::uint64_t position = 0;
  std::uint64_t members = 0;
  std::uint64_t stripe = 0;
  /// The set has held this many bytes. It stays 0 until every member has its label.
  std::uint64_t size = 0;

  /// Nothing if the file has none.
  [[nodiscard]] static std::optional<StripeLabel> of(const File& member);
  /// Where the label of `member` is, for a user who has to remove it.
  [[nodiscard]] static std::string whereabouts(const File& member);

  enum class Existing { replace, keep };
  /// False if this user may not put a label there.
  [[nodiscard]] bool put_on(const File& member, Existing existing = Existing::replace) const;
};

}  // namespace sluice::detail
