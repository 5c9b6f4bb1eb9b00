#include "base/workers.hpp"

#include <array>
#include <bit>
#include <deque>
#include <exception>
#include <map>
#include <utility>

#include "base/process.hpp"
#include "base/topology.hpp"
#include "base/worker_threads.hpp"

namespace sluice::detail {
namespace {

/// Sixteen copying threads fill a PCIe 5 x16 link; more only take cores from the program.
constexpr unsigned most_default_threads = 16;

// Work is sorted into size classes: up to 128 KiB, up to 1 MiB, and so on by factors of eight. The
// classes are served round-robin, and within a class the oldest work comes first.
constexpr unsigned size_classes = 6;
constexpr unsigned first_large_class = 2;
/// While the workers finish one large task, the next is being planned.
constexpr unsigned most_leading_tasks = 2;
/// From this class on, tasks are planned one at a time, so that no task gets the workers before an
/// older task.
constexpr unsigned first_ordered_class = 3;

unsigned class_of(std::size_t bytes) {
  const auto bits = static_cast<unsigned>(std::bit_width((bytes - (bytes > 0)) / (128 * kib)));
  return std::min((bits + 2) / 3, size_classes - 1);
}

class ThreadPool;

/// The task that this thread runs.
struct OwnTask {
  ThreadPool* pool = nullptr;
  unsigned size_class = 0;
  bool is_planning = false;
};
thread_local OwnTask own_task;
/// The pool whose `threads_at_work_` already counts this thread. A nested parallel loop does not
/// count the thread again.
thread_local const ThreadPool* at_work_for = nullptr;

/// A parallel loop, which its owning thread shares with helpers.
struct ParallelLoop {
  const std::function<bool()>& body;
  unsigned threads;
  unsigned size_class;
  /// Whether the loop belongs to a task and can use all workers.
  bool leads;
  std::atomic<unsigned> helpers = 0;
  std::atomic<bool> is_over = false;
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure{};

  template <class Predicate>
  void run_while(const Predicate& should_continue) noexcept {
    try {
      while (!is_over.load(std::memory_order_relaxed)) {
        if (!body()) is_over = true;
        if (!should_continue()) return;
      }
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
      is_over = true;
    }
  }
};

/// Decides what the workers of one NUMA node do next.
class ThreadPool {
 public:
  explicit ThreadPool(int node)
      : threads(std::min(usable_cpus(node), most_default_threads)),
        threads_(node, [this] { serve(); }) {}

  void share(ParallelLoop& work) {
    Lock lock(lock_);
    loops_.push_back(&work);
    loop_count_ = loops_.size();
    const ThreadPool* const before = std::exchange(at_work_for, this);
    threads_at_work_ += before != this ? 1 : 0;
    if (own_task.pool == this) end_planning();
    wake_workers(lock);
    work.run_while([] { return true; });
    lock.lock();
    std::erase(loops_, &work);
    loop_count_ = loops_.size();
    at_work_for = before;
    threads_at_work_ -= before != this ? 1 : 0;
    wake_workers(lock);
    for (Backoff backoff; work.helpers > 0;) backoff.pause();
    if (work.failure) std::rethrow_exception(work.failure);
  }

  void post(std::shared_ptr<PoolTask> task, std::size_t bytes) {
    Lock lock(lock_);
    classes_[class_of(bytes)].waiting.emplace_back(std::move(task), bytes);
    waiting_bytes_ += bytes;
    ++unfinished_tasks_;
    wake_workers(lock);
  }

  void let_next_start() {
    Lock lock(lock_);
    end_planning();
    wake_workers(lock);
  }

  bool run_task_inline() {
    if (threads_.count() > 0) return false;
    Lock lock(lock_);
    return threads_.count() == 0 && run_a_task(lock);
  }

  [[nodiscard]] bool has_many_tasks() const { return unfinished_tasks_ >= threads / 2 + 1; }

  [[nodiscard]] std::size_t waiting_bytes() const { return waiting_bytes_; }

  void stop_idle() {
    Lock lock(lock_);
    // Wait briefly for threads that have just finished their work, and are about to become idle.
    for (int tries = 0; tries < 1000 && threads_.waking_count(busy_) > 0; ++tries) {
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(20));
      lock.lock();
    }
    threads_.stop_idle(lock);
  }

  const unsigned threads;
  std::atomic<std::size_t> expected_bytes = 0;

 private:
  using Lock = WorkerThreads::Lock;
  struct SizeClass {
    /// The queued tasks, each with its size in bytes.
    std::deque<std::pair<std::shared_ptr<PoolTask>, std::size_t>> waiting;
    unsigned running = 0;
    unsigned planning = 0;
  };

  [[nodiscard]] unsigned startable(unsigned size_class) const {
    const SizeClass& tasks = classes_[size_class];
    const bool is_ordered = size_class >= first_ordered_class;
    if (tasks.waiting.empty() || (is_ordered && tasks.planning > 0)) return 0;
    unsigned room = most_tasks - std::min(running_tasks_, most_tasks);
    if (tasks.running == 0) room = std::max(room, 1U);
    if (is_ordered) room = std::min(room, 1U);
    if (size_class >= first_large_class) {
      unsigned leading = tasks.planning;
      for (const ParallelLoop* work : loops_)
        leading += work->leads && work->size_class == size_class && !work->is_over ? 1 : 0;
      room = std::min(room, most_leading_tasks - std::min(leading, most_leading_tasks));
    }
    return static_cast<unsigned>(std::min<std::size_t>(room, tasks.waiting.size()));
  }

  /// Concurrent requests share one budget of threads, so that they do not oversubscribe the CPUs.
  [[nodiscard]] unsigned thread_budget(const ParallelLoop& work) const {
    return std::max(threads, work.threads);
  }

  [[nodiscard]] unsigned helpers_wanted(const ParallelLoop& work) const {
    const unsigned most = thread_budget(work);
    if (work.is_over) return 0;
    return std::min(work.threads - 1 - work.helpers,
                    most - std::min<unsigned>(threads_at_work_, most));
  }

  /// Wakes as many threads as the pending work can use. Releases the lock.
  void wake_workers(Lock& lock) {
    unsigned wanted = 0;
    for (const ParallelLoop* work : loops_) wanted = std::max(wanted, helpers_wanted(*work));
    for (unsigned size_class = 0; size_class < size_classes; ++size_class)
      wanted += startable(size_class);
    threads_.wake_workers(lock, wanted - std::min(wanted, threads_.waking_count(busy_)));
  }

  void end_planning() {
    if (std::exchange(own_task.is_planning, false)) --classes_[own_task.size_class].planning;
  }

  bool run_a_task(Lock& lock) {
    for (unsigned tried = 0; tried < size_classes; ++tried) {
      const unsigned size_class = last_task_class_ = (last_task_class_ + 1) % size_classes;
      if (startable(size_class) == 0) continue;
      SizeClass& tasks = classes_[size_class];
      auto [task, bytes] = std::move(tasks.waiting.front());
      waiting_bytes_ -= bytes;
      tasks.waiting.pop_front();
      own_task = {this, size_class, size_class >= first_large_class};
      tasks.planning += own_task.is_planning ? 1 : 0;
      ++tasks.running;
      ++running_tasks_;
      busy_ += is_worker;
      is_worker != 0 ? wake_workers(lock) : lock.unlock();
      task->run();
      task.reset();
      lock.lock();
      end_planning();
      own_task = {};
      --tasks.running;
      --running_tasks_;
      --unfinished_tasks_;
      busy_ -= is_worker;
      return true;
    }
    return false;
  }

  bool help(Lock& lock) {
    ParallelLoop* work = nullptr;
    const auto wait_of = [this](const ParallelLoop* one) {
      return (one->size_class + size_classes - next_help_class_) % size_classes;
    };
    for (ParallelLoop* candidate : loops_) {
      if (helpers_wanted(*candidate) > 0 && (work == nullptr || wait_of(candidate) < wait_of(work)))
        work = candidate;
    }
    if (work == nullptr) return false;
    next_help_class_ = (work->size_class + 1) % size_classes;
    ++work->helpers;
    ++threads_at_work_;
    ++busy_;
    wake_workers(lock);
    const unsigned most = thread_budget(*work);
    at_work_for = this;
    work->run_while([&] { return loop_count_ == 1 && threads_at_work_ <= most; });
    at_work_for = nullptr;
    --threads_at_work_;
    --busy_;
    // After this decrement, the owner may destroy `work`.
    --work->helpers;
    lock.lock();
    return true;
  }

  void serve() {
    is_worker = 1;
    for (Lock lock(lock_); run_a_task(lock) || help(lock) || threads_.idle(lock);) {
    }
  }

  /// 1 on a worker, and 0 on a thread of the program that is in `run_task_if_no_worker`.
  static inline thread_local unsigned is_worker = 0;

  SpinLock lock_;
  std::array<SizeClass, size_classes> classes_;
  /// The active parallel loops, oldest first.
  std::vector<ParallelLoop*> loops_;
  unsigned running_tasks_ = 0;
  std::atomic<std::size_t> waiting_bytes_ = 0;
  unsigned last_task_class_ = 0;
  unsigned next_help_class_ = 0;
  std::atomic<std::size_t> unfinished_tasks_ = 0;
  std::atomic<unsigned> busy_ = 0;
  // Helpers read these two counters after every iteration.
  alignas(64) std::atomic<std::size_t> loop_count_ = 0;
  std::atomic<unsigned> threads_at_work_ = 0;
  WorkerThreads threads_;
};

struct ThreadPools {
  std::mutex mutex;
  std::map<int, ThreadPool> by_node;
};

ThreadPool& pool_of(int node) {
  // The thread caches its last lookup, so that small requests avoid a global lock.
  thread_local std::tuple<ThreadPools*, int, ThreadPool*> last;
  auto& pools = process_wide<ThreadPools>();
  if (std::get<ThreadPools*>(last) != &pools || std::get<int>(last) != node) {
    const std::lock_guard lock(pools.mutex);
    last = {&pools, node, &pools.by_node.try_emplace(node, node).first->second};
  }
  return *std::get<ThreadPool*>(last);
}

}  // namespace

unsigned default_threads(int node) { return pool_of(node).threads; }

void run_on_pool(const Parallelism& parallelism, const std::function<bool()>& body) {
  ThreadPool& pool = pool_of(parallelism.node);
  const bool is_task = own_task.pool == &pool;
  ParallelLoop work{body, parallelism.threads,
                    is_task ? own_task.size_class : class_of(parallelism.bytes),
                    is_task && (parallelism.threads >= pool.threads || parallelism.is_nested)};
  pool.share(work);
}

void run_threads(Pieces& pieces, Parallelism parallelism,
                 const std::function<void(unsigned)>& thread) {
  parallelism.threads =
      static_cast<unsigned>(std::min<std::size_t>(parallelism.threads, pieces.count()));
  std::atomic<unsigned> threads_seen = 0;
  parallel_while(parallelism, [&] {
    try {
      thread(threads_seen++);
    } catch (...) {
      pieces.stop();
      throw;
    }
    return false;
  });
}

ExpectedPoolTask::ExpectedPoolTask(std::size_t bytes, int node)
    : sum_(pool_of(node).expected_bytes), bytes_(bytes) {
  sum_ += bytes;
}

void post_task(std::shared_ptr<PoolTask> task, std::size_t bytes, int node) {
  pool_of(node).post(std::move(task), bytes);
}

bool is_pool_saturated() { return own_task.pool != nullptr && own_task.pool->has_many_tasks(); }

std::size_t bytes_of_waiting_tasks() {
  return own_task.pool != nullptr ? own_task.pool->waiting_bytes() : 0;
}

std::size_t bytes_of_pending_tasks() {
  return own_task.pool != nullptr ? bytes_of_waiting_tasks() + own_task.pool->expected_bytes : 0;
}

void let_next_task_start() {
  if (own_task.is_planning) own_task.pool->let_next_start();
}

bool run_task_if_no_worker(int node) { return pool_of(node).run_task_inline(); }

void stop_idle_workers() {
  auto& pools = process_wide<ThreadPools>();
  std::unique_lock lock(pools.mutex);
  for (auto& [node, pool] : pools.by_node) {
    lock.unlock();
    pool.stop_idle();
    lock.lock();
  }
}

}  // namespace sluice::detail
