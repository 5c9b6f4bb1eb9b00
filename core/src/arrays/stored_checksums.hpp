#pragma once

#include <map>
#include <mutex>
#include <span>

#include "arrays/box_plan.hpp"

namespace sluice::detail {

/// The checksums that files have for the boxes of one read, for any thread. They are read in
/// windows when they are first needed: reading all at once would hold the first batches up.
class StoredChecksums {
 public:
  explicit StoredChecksums(std::span<BoxPlan* const> plans);

  /// For files that are not cached. A later read would wait behind the values in the drive's queue.
  void read_ahead() const;

  /// Those of a box's blocks with these numbers.
  [[nodiscard]] std::vector<std::uint64_t> of(const BoxPlan& plan, Extent numbers);

 private:
  static constexpr std::size_t window_bytes = 64 * kib;

  struct Window {
    /// The part of the window that the boxes need.
    std::uint64_t start = ~std::uint64_t{0};
    std::uint64_t end = 0;
    /// Guards `bytes`, which never change once they are there.
    std::mutex mutex;
    std::string bytes;
  };

  /// By the file and the window's number.
  std::map<std::pair<const OpenFile*, std::uint64_t>, Window> windows_;
};

}  // namespace sluice::detail
