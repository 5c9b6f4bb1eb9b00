#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "base/permits.hpp"
#include "base/spin_lock.hpp"

namespace sluice::detail {

/// Starts, wakes and stops the worker threads of one NUMA node. The thread pool that owns this
/// object decides what they do. Each thread is busy (the pool counts these), idle, or waking up to
/// look for work.
class WorkerThreads {
 public:
  /// The pool's lock, which also guards the counts of this class.
  using Lock = std::unique_lock<SpinLock>;

  WorkerThreads(int node, std::function<void()> body) : node_(node), body_(std::move(body)) {}

  [[nodiscard]] unsigned count() const { return count_; }
  [[nodiscard]] unsigned waking_count(unsigned busy) const { return count_ - idle_ - busy; }

  /// Wakes or starts up to `wanted` more threads, within the process's limit. Releases the lock.
  void wake_workers(Lock& lock, unsigned wanted);
  /// Blocks a thread that has found no work. Returns with the lock held. The result is false if the
  /// thread must exit.
  [[nodiscard]] bool idle(Lock& lock);
  /// Stops and joins all idle threads. Releases the lock.
  void stop_idle(Lock& lock);

 private:
  const int node_;
  const std::function<void()> body_;
  std::atomic<unsigned> count_ = 0;
  unsigned idle_ = 0;
  unsigned to_stop_ = 0;
  Permits permits_;
  /// Guards `threads_` and `stopped_`.
  std::mutex mutex_;
  std::list<std::thread> threads_;
  std::vector<std::thread::id> stopped_;
};

}  // namespace sluice::detail
