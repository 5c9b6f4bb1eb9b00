#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "base/permits.hpp"
#include "base/spin_lock.hpp"

namespace sluice::detail {

/// Starts, wakes and stops the threads of one NUMA node, and knows nothing of their work. A thread
/// is busy, which its user counts, or idle, or on its way to look for work.
class WorkerThreads {
 public:
  /// The user's lock, which guards the counts here too.
  using Lock = std::unique_lock<SpinLock>;

  WorkerThreads(int node, std::function<void()> body) : node_(node), body_(std::move(body)) {}

  [[nodiscard]] unsigned count() const { return count_; }
  [[nodiscard]] unsigned on_their_way(unsigned busy) const { return count_ - idle_ - busy; }

  /// Sends `wanted` more threads to look for work, as far as the process's limit allows. It drops
  /// the lock.
  void summon(Lock& lock, unsigned wanted);
  /// For a thread that has found no work. Returns with the lock held; false if the thread must end.
  [[nodiscard]] bool idle(Lock& lock);
  /// It drops the lock.
  void stop_idle(Lock& lock);

 private:
  const int node_;
  const std::function<void()> body_;
  std::atomic<unsigned> count_ = 0;
  unsigned idle_ = 0;
  unsigned to_stop_ = 0;
  Permits permits_;
  /// Guards the two below.
  std::mutex mutex_;
  std::list<std::thread> threads_;
  std::vector<std::thread::id> stopped_;
};

}  // namespace sluice::detail
