#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "base/backoff.hpp"

namespace sluice::detail {

/// A semaphore whose waiters stay awake for a moment before they sleep, so that back-to-back
/// requests find them ready.
class Permits {
 public:
  /// `left_waiting` is how many waiters will still be without a permit. Sleepers are woken only if
  /// those who are awake are too few.
  void grant(unsigned count, unsigned left_waiting) {
    // Both sides change their own counter and then load the other's, sequentially consistent, so
    // at least one of them sees the other and no wake-up is lost.
    permits_ += count;
    const unsigned sleepers = sleepers_;
    if (sleepers <= left_waiting) return;
    { const std::lock_guard lock(mutex_); }
    if (left_waiting == 0) return wake_.notify_all();
    for (unsigned woken = left_waiting; woken < sleepers; ++woken) wake_.notify_one();
  }

  void take() {
    for (;;) {
      const auto bedtime = std::chrono::steady_clock::now() + stay_awake;
      for (Backoff backoff; std::chrono::steady_clock::now() < bedtime; backoff.pause()) {
        if (try_take()) return;
      }
      std::unique_lock lock(mutex_);
      ++sleepers_;
      if (permits_ == 0) wake_.wait(lock);
      --sleepers_;
      if (try_take()) return;
    }
  }

 private:
  /// About the cost of a wake-up.
  static constexpr std::chrono::microseconds stay_awake{100};

  bool try_take() {
    for (unsigned seen = permits_; seen > 0;) {
      if (permits_.compare_exchange_weak(seen, seen - 1)) return true;
    }
    return false;
  }

  alignas(64) std::atomic<unsigned> permits_ = 0;
  std::atomic<unsigned> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
};

}  // namespace sluice::detail
