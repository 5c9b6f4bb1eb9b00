#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "memory/pages.hpp"

namespace sluice::detail {

class File;

/// Shows whether a file has been truncated since a moment, even if it has grown back. A file's
/// times cannot tell that from any other write.
///
/// The canary is a private copy of the file's last page, with a mark in it. Truncation takes even
/// private copies away, for all pages that lie wholly past the cut.
class TruncationCanary {
 public:
  /// Watches the first `size` bytes, as far as the system allows it.
  TruncationCanary(File& file, std::uint64_t size);

  /// A cut up to this offset kills the canary. A later one goes unnoticed.
  [[nodiscard]] std::uint64_t watched_bytes() const { return watched_bytes_; }
  [[nodiscard]] bool is_alive() const;
  /// Whether `is_alive` has found it dead.
  [[nodiscard]] bool is_known_dead() const { return is_known_dead_; }
  [[nodiscard]] File& file() const { return file_; }
  /// What it was set for.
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
