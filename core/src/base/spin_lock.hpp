#pragma once

#include <atomic>

#include "base/backoff.hpp"

namespace sluice::detail {

/// A lock for sections of well under a microsecond, which many threads enter at a high rate. A
/// thread that slept on a mutex there would lose fifty times as long as it had to wait.
class SpinLock {
 public:
  [[nodiscard]] bool try_lock() {
    return !is_held_.load(std::memory_order_relaxed) &&
           !is_held_.exchange(true, std::memory_order_acquire);
  }
  void lock() {
    for (Backoff backoff; !try_lock();) backoff.pause();
  }
  void unlock() { is_held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> is_held_ = false;
};

}  // namespace sluice::detail
