#pragma once

#include <atomic>

#include "base/backoff.hpp"

namespace sluice::detail {

/// A lock for heavily contended critical sections of well under a microsecond. Sleeping on a mutex
/// would cost about fifty times as much as the wait itself.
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
