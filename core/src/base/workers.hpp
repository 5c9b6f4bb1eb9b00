#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <functional>
#include <optional>

#include "base/sizes.hpp"

// Persistent threads that lend a hand with one request at a time.
namespace sluice::detail {

/// Hands out the pieces of a request, each once, to whichever lane asks.
class Pieces {
 public:
  Pieces(std::size_t total, std::size_t piece)
      : total_(total), piece_(piece), count_(divide_up(total, piece)) {}

  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] std::size_t piece_size() const { return piece_; }

  /// The next piece, counted from the start of the request; nothing at the end or once cancelled.
  std::optional<Extent> claim() {
    if (cancelled()) return std::nullopt;
    const std::size_t index = next_.fetch_add(1, std::memory_order_relaxed);
    if (index >= count_) return std::nullopt;
    return Extent{index * piece_, std::min(piece_, total_ - index * piece_)};
  }

  void cancel() { cancelled_ = true; }
  [[nodiscard]] bool cancelled() const { return cancelled_.load(std::memory_order_relaxed); }

 private:
  std::size_t total_;
  std::size_t piece_;
  std::size_t count_;
  std::atomic<bool> cancelled_ = false;
  alignas(64) std::atomic<std::size_t> next_ = 0;
};

/// The lanes that a copy-bound request gets on `node` unless the caller names a number.
[[nodiscard]] unsigned default_lanes(int node);

/// What to cut a copy of `size` bytes into: small enough that every lane gets some and the first
/// piece is ready early, and large enough to hide a system call.
[[nodiscard]] inline std::size_t copy_piece(std::size_t size, unsigned lanes) {
  return std::clamp(std::bit_floor(size / (std::size_t{4} * lanes)), 64 * kib, 512 * kib);
}

/// Runs `lane(0)` here, and `lane(1)` to `lane(lanes - 1)` on such workers as come free in time, so
/// any lane must be able to do all the work. A lane that throws cancels `pieces`; its error is
/// rethrown once every lane has ended.
void run_lanes(Pieces& pieces, unsigned lanes, int node, const std::function<void(unsigned)>& lane);

/// Runs `work` on every piece, on up to `lanes` threads.
void for_each_piece(Pieces& pieces, unsigned lanes, int node,
                    const std::function<void(Extent)>& work);

void stop_idle_workers();

}  // namespace sluice::detail
