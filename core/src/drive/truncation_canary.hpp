#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "memory/pages.hpp"

namespace sluice::detail {

class File;

/// Detects whether a file has been truncated since the canary was created, even if the file has
/// grown back. Timestamps cannot distinguish a truncation from any other write.
///
/// The canary is a private (copy-on-write) mapping of the file's last page, with a mark written
/// into it. A truncation discards even private copies of the pages that are entirely past the new
/// end.
class TruncationCanary {
 public:
  /// Watches the first `size` bytes, as far as the system allows it.
  TruncationCanary(File& file, std::uint64_t size);

  /// A truncation to this size or less kills the canary. A truncation to a larger size is not
  /// detected.
  [[nodiscard]] std::uint64_t watched_bytes() const { return watched_bytes_; }
  [[nodiscard]] bool is_alive() const;
  /// Whether an earlier check has found the canary dead.
  [[nodiscard]] bool is_known_dead() const { return is_known_dead_; }
  [[nodiscard]] File& file() const { return file_; }
  /// The size that was passed to the constructor.
  [[nodiscard]] std::uint64_t size() const { return size_; }

 private:
  File& file_;
  std::uint64_t size_;
  std::optional<Pages> page_;
  std::uint32_t mark_ = 0;
  std::uint64_t watched_bytes_ = 0;
  mutable std::atomic<bool> is_known_dead_ = false;
};

}  // namespace sluice::detail
