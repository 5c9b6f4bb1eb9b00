#include "base/worker_threads.hpp"

#include <algorithm>
#include <utility>

#include "base/topology.hpp"

namespace sluice::detail {

void WorkerThreads::wake_workers(Lock& lock, unsigned wanted) {
  // Each new thread starts further threads, so the first request starts its threads in parallel.
  constexpr unsigned most_started_at_once = 2;
  const unsigned woken = std::min(wanted, idle_);
  const unsigned started = std::min(wanted - woken, most_started_at_once);
  idle_ -= woken;
  count_ += started;
  lock.unlock();
  if (woken > 0) permits_.grant(woken);
  for (unsigned i = 0; i < started; ++i) {
    try {
      std::list<std::thread> fresh(1);
      fresh.front() = start_thread("sluice-work", node_, body_);
      const std::lock_guard listing(mutex_);
      threads_.splice(threads_.end(), fresh);
    } catch (const std::exception&) {
      // At the process's thread limit, the existing threads do the work.
      const std::lock_guard counting(*lock.mutex());
      --count_;
    }
  }
}

bool WorkerThreads::idle(Lock& lock) {
  ++idle_;
  lock.unlock();
  permits_.take();
  lock.lock();
  if (to_stop_ == 0) return true;
  --to_stop_;
  const std::lock_guard listing(mutex_);
  stopped_.push_back(std::this_thread::get_id());
  return false;
}

void WorkerThreads::stop_idle(Lock& lock) {
  const unsigned stopping = std::exchange(idle_, 0);
  count_ -= stopping;
  to_stop_ += stopping;
  lock.unlock();
  permits_.grant(stopping);
  std::list<std::thread> ending;
  for (Backoff backoff; ending.size() < stopping; backoff.pause()) {
    const std::lock_guard listing(mutex_);
    if (stopped_.empty()) continue;
    const auto found = std::ranges::find(threads_, stopped_.back(), &std::thread::get_id);
    if (found == threads_.end()) continue;
    ending.splice(ending.end(), threads_, found);
    stopped_.pop_back();
  }
  for (std::thread& thread : ending) thread.join();
}

}  // namespace sluice::detail
