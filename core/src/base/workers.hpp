#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>

#include "base/pieces.hpp"

// The thread pool that all requests share. A worker either runs a task, which is a whole
// asynchronous request, or helps another thread with the pieces of a request.
namespace sluice::detail {

/// Returns the default number of threads for a copy-bound request on `node`.
[[nodiscard]] unsigned default_threads(int node);

struct Parallelism {
  /// The maximum number of threads, including the caller.
  unsigned threads;
  int node;
  /// The size of the work, which selects its size class. Helpers serve the classes round-robin.
  std::size_t bytes = 0;
  /// Whether each of the threads in turn runs a parallel loop on the whole pool.
  bool is_nested = false;
};

void run_on_pool(const Parallelism& parallelism, const std::function<bool()>& body);

/// Calls `body` repeatedly, on this thread and on workers as they become free, until one call
/// returns false or throws. An exception is rethrown after all threads have finished.
template <class Body>
void parallel_while(const Parallelism& parallelism, const Body& body) {
  if (parallelism.threads > 1) return run_on_pool(parallelism, std::cref(body));
  while (body()) {
  }
}

/// Runs `work` on every piece.
template <class Work>
void for_each_piece(Pieces& pieces, Parallelism parallelism, const Work& work) {
  parallelism.threads =
      static_cast<unsigned>(std::min<std::size_t>(parallelism.threads, pieces.count()));
  parallel_while(parallelism, [&] {
    const auto piece = pieces.claim();
    if (piece) work(*piece);
    return piece.has_value();
  });
}

/// Runs `thread` once per thread, for work that keeps state from piece to piece. Each call gets an
/// index below `parallelism.threads`, and claims pieces until none is left. If a call throws,
/// `pieces` is stopped.
void run_threads(Pieces& pieces, Parallelism parallelism,
                 const std::function<void(unsigned)>& thread);

class PoolTask {
 public:
  virtual ~PoolTask() = default;
  virtual void run() noexcept = 0;
};

/// Announces, for its lifetime, that a task of this size will be posted.
class ExpectedPoolTask {
 public:
  ExpectedPoolTask(std::size_t bytes, int node);
  ExpectedPoolTask(const ExpectedPoolTask&) = delete;
  ExpectedPoolTask& operator=(const ExpectedPoolTask&) = delete;
  ~ExpectedPoolTask() { sum_ -= bytes_; }

 private:
  std::atomic<std::size_t>& sum_;
  std::size_t bytes_;
};

/// The maximum number of running tasks. A size class with no running task may always start one
/// more, so that large tasks never delay a small task.
inline constexpr unsigned most_tasks = 16;

/// Queues a task. Tasks of the same size class start in the order in which they were posted.
void post_task(std::shared_ptr<PoolTask> task, std::size_t bytes, int node);
/// Whether the calling thread runs a task, and there are enough other tasks to keep all threads
/// busy.
[[nodiscard]] bool is_pool_saturated();
/// Returns the total size of the tasks that wait for a worker, or 0 if the calling thread is not
/// running a task.
[[nodiscard]] std::size_t bytes_of_waiting_tasks();
/// Like `bytes_of_waiting_tasks`, but includes each `ExpectedPoolTask`.
[[nodiscard]] std::size_t bytes_of_pending_tasks();
/// Large tasks start only two at a time, because a task finishes sooner if all workers share it. A
/// large task that cannot use all workers calls this function to let the next task start.
void let_next_task_start();
/// Runs one queued task on the calling thread if the process's thread limit has left the pool with
/// no worker. Threads that wait for a task call this. Returns whether a task was run.
bool run_task_if_no_worker(int node);

void stop_idle_workers();

}  // namespace sluice::detail
