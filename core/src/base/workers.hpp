#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>

#include "base/pieces.hpp"

// The threads that all requests share. A worker either runs a task, which is a whole asynchronous
// request, or helps another thread with the pieces of one.
namespace sluice::detail {

/// The threads that a copy-bound request gets on `node` unless the caller names a number.
[[nodiscard]] unsigned default_threads(int node);

struct Parallelism {
  /// The most threads at once, the caller included.
  unsigned threads;
  int node;
  /// The size of the work. Helpers take turns between works of very different sizes.
  std::size_t bytes = 0;
  /// Each of the threads shares its own work with all workers.
  bool is_nested = false;
};

void share_turns(const Parallelism& parallelism, const std::function<bool()>& turn);

/// Calls `turn` again and again, here and on such workers as come free, until one call returns
/// false or throws. The error is rethrown once every thread has ended.
template <class Turn>
void take_turns(const Parallelism& parallelism, const Turn& turn) {
  if (parallelism.threads > 1) return share_turns(parallelism, std::cref(turn));
  while (turn()) {
  }
}

/// Runs `work` on every piece.
template <class Work>
void for_each_piece(Pieces& pieces, Parallelism parallelism, const Work& work) {
  parallelism.threads =
      static_cast<unsigned>(std::min<std::size_t>(parallelism.threads, pieces.count()));
  take_turns(parallelism, [&] {
    const auto piece = pieces.claim();
    if (piece) work(*piece);
    return piece.has_value();
  });
}

/// For threads that keep state from piece to piece. Each gets a number below `parallelism.threads`,
/// and claims pieces until none is left. A thread that throws stops `pieces`.
void run_threads(Pieces& pieces, Parallelism parallelism,
                 const std::function<void(unsigned)>& thread);

class PoolTask {
 public:
  virtual ~PoolTask() = default;
  virtual void run() noexcept = 0;
};

/// While it lasts, a task of this size is yet to be posted.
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

/// How many tasks run at once. One more may start if none of about its size is running, so that
/// large ones never hold up a small one.
inline constexpr unsigned most_tasks = 16;

/// Tasks of about the same size start in their order.
void post_task(std::shared_ptr<PoolTask> task, std::size_t bytes, int node);
/// Whether the calling thread runs a task, and there are enough others to keep all threads busy.
[[nodiscard]] bool is_one_of_many_tasks();
/// If it runs one: the bytes of those that wait for a worker.
[[nodiscard]] std::size_t bytes_of_waiting_tasks();
/// The same, with those that are expected.
[[nodiscard]] std::size_t bytes_of_coming_tasks();
/// Large tasks start two at a time, since all workers finish one sooner than each would its own.
/// A task that has no use for all workers says so with this.
void let_next_task_start();
/// If the process's limit has left no worker, those who wait for tasks run them. Returns whether
/// it ran one.
bool run_stranded_task(int node);

void stop_idle_workers();

}  // namespace sluice::detail
