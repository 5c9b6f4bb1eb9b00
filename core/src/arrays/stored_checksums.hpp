#pragma once

#include <map>
#include <mutex>
#include <span>

#include "arrays/box_plan.hpp"

namespace sluice::detail {

/// The stored checksums of the boxes of one read. Thread-safe. The checksums are read in windows on
/// first use, because reading all of them at once would delay the first batches.
class StoredChecksums {
 public:
  explicit StoredChecksums(std::span<BoxPlan* const> plans);

  /// Starts readahead for all windows, for files that are not cached. A later read of a window
  /// would wait behind the values in the drive's queue.
  void read_ahead() const;

  /// The checksums of the blocks with these numbers in the plan's box.
  [[nodiscard]] std::vector<std::uint64_t> of(const BoxPlan& plan, Extent numbers);

 private:
  static constexpr std::size_t window_bytes = 64 * kib;

  struct Window {
    /// The part of the window that the boxes need.
    std::uint64_t start = ~std::uint64_t{0};
    std::uint64_t end = 0;
    /// Guards `bytes`, which never changes once it is loaded.
    std::mutex mutex;
    std::string bytes;
  };

  /// Keyed by file and window number.
  std::map<std::pair<const OpenFile*, std::uint64_t>, Window> windows_;
};

}  // namespace sluice::detail
