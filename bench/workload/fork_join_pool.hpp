#pragma once

#include <atomic>
#include <barrier>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

#include "workload/cpu_claims.hpp"

namespace sluice::bench {

/// A fork-join pool, whose threads run one function together with the caller. The pool is separate
/// from the library's workers, which the measured calls need. Its threads persist, so that starting
/// them is not timed.
class ForkJoinPool {
 public:
  /// `size` includes the calling thread.
  explicit ForkJoinPool(std::size_t size);
  ForkJoinPool(const ForkJoinPool&) = delete;
  ForkJoinPool& operator=(const ForkJoinPool&) = delete;
  ~ForkJoinPool() { stop(); }

  [[nodiscard]] std::size_t size() const { return failures_.size(); }
  /// Wakes the threads for the next `run`, each on its own CPU, so that `run` does not include the
  /// wake-up time.
  void wake();
  /// Calls `work(index)` on every thread, with index 0 on the caller. If any threw, rethrows the
  /// exception with the lowest index.
  void run(const std::function<void(std::size_t)>& work);

 private:
  void serve(std::size_t member);
  void run_share(std::size_t member);
  void stop();

  /// The threads sleep at this barrier between runs. After it, they spin until `work_` is set.
  std::barrier<> barrier_;
  CpuClaims cpus_;
  bool is_woken_ = false;
  std::atomic<bool> is_stopping_ = false;
  /// Null between two runs.
  std::atomic<const std::function<void(std::size_t)>*> work_ = nullptr;
  std::atomic<std::size_t> awake_ = 0;
  std::atomic<std::size_t> at_work_ = 0;
  std::vector<std::exception_ptr> failures_;
  std::vector<std::jthread> threads_;
};

}  // namespace sluice::bench
