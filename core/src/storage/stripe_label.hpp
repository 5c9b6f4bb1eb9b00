#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "drive/file.hpp"

namespace sluice::detail {

/// The label that identifies a file as a member of a stripe set. It is one line of text in an
/// extended attribute or, if the file system has no attributes, in a hidden file next to the
/// member.
struct StripeLabel {
  /// The set's id: a random number that all members have in common.
  std::uint64_t set = 0;
  std::uint64_t position = 0;
  std::uint64_t members = 0;
  std::uint64_t stripe = 0;
  /// A size that the set has reached. It stays 0 until every member has its label.
  std::uint64_t size = 0;

  /// Reads the label of `member`. Returns nothing if there is no label.
  [[nodiscard]] static std::optional<StripeLabel> of(const File& member);
  /// Describes where the label of `member` is stored, for a user who has to remove it.
  [[nodiscard]] static std::string describe_location(const File& member);

  enum class Existing { replace, keep };
  /// Writes the label. Returns false if this user is not allowed to.
  [[nodiscard]] bool put_on(const File& member, Existing existing = Existing::replace) const;
};

}  // namespace sluice::detail
