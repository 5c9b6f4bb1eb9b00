#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "base/backoff.hpp"

namespace sluice::detail {

/// A semaphore whose waiters spin briefly before they sleep, so that back-to-back requests need no
/// wake-up. `grant` wakes sleeping waiters only if there are too few spinning waiters.
///
/// All counters are sequentially consistent. A waiter decrements `awake_` before it takes a permit
/// or sleeps. So every waiter that `grant` counts as awake will still see the new permits.
class Permits {
 public:
  void grant(unsigned count) {
    const unsigned waiting_permits = permits_ += count;
    const unsigned awake = awake_;
    if (waiting_permits <= awake) return;
    // Once this thread has the lock, any waiter that saw no permit under the lock is asleep.
    { const std::lock_guard lock(mutex_); }
    if (waiting_permits - awake >= sleepers_) return wake_.notify_all();
    for (unsigned served = awake; served < waiting_permits; ++served) wake_.notify_one();
  }

  void take() {
    for (;;) {
      ++awake_;
      const auto spin_deadline = std::chrono::steady_clock::now() + spin_time;
      bool is_late = false;
      for (Backoff backoff; permits_ == 0 && !is_late; backoff.pause())
        is_late = std::chrono::steady_clock::now() >= spin_deadline;
      --awake_;
      if (try_take()) return;
      if (!is_late) continue;
      std::unique_lock lock(mutex_);
      ++sleepers_;
      if (permits_ == 0) wake_.wait(lock);
      --sleepers_;
    }
  }

 private:
  /// The spin time, which is about the cost of a wake-up.
  static constexpr std::chrono::microseconds spin_time{100};

  bool try_take() {
    for (unsigned seen = permits_; seen > 0;) {
      if (permits_.compare_exchange_weak(seen, seen - 1)) return true;
    }
    return false;
  }

  alignas(64) std::atomic<unsigned> permits_ = 0;
  std::atomic<unsigned> awake_ = 0;
  std::atomic<unsigned> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
};

}  // namespace sluice::detail
