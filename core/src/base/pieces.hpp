#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <optional>

#include "base/sizes.hpp"

namespace sluice::detail {

/// Splits a range into pieces, and hands out each piece once, to whichever thread asks next.
class Pieces {
 public:
  Pieces(Extent whole, std::size_t piece)
      : whole_(whole), piece_(piece), count_(divide_up(whole.size, piece)) {}
  Pieces(std::size_t total, std::size_t piece) : Pieces({0, total}, piece) {}

  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] std::size_t piece_size() const { return piece_; }

  /// Returns the next piece, or nothing at the end of the range or after `stop`.
  std::optional<Extent> claim() {
    if (is_stopped_.load(std::memory_order_relaxed)) return std::nullopt;
    const std::size_t index = next_.fetch_add(1, std::memory_order_relaxed);
    if (index >= count_) return std::nullopt;
    return Extent{whole_.offset + index * piece_, std::min(piece_, whole_.size - index * piece_)};
  }

  void stop() { is_stopped_ = true; }

 private:
  Extent whole_;
  std::size_t piece_;
  std::size_t count_;
  std::atomic<bool> is_stopped_ = false;
  alignas(64) std::atomic<std::size_t> next_ = 0;
};

}  // namespace sluice::detail
