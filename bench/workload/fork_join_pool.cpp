#include "workload/fork_join_pool.hpp"

#include <chrono>
#include <utility>

#include "base/backoff.hpp"

namespace sluice::bench {

ForkJoinPool::ForkJoinPool(std::size_t size)
    : barrier_(static_cast<std::ptrdiff_t>(size)), failures_(size) {
  try {
    for (std::size_t member = 1; member < size; ++member)
      threads_.emplace_back([this, member] { serve(member); });
  } catch (...) {
    stop();
    throw;
  }
}

void ForkJoinPool::serve(std::size_t member) {
  for (;;) {
    barrier_.arrive_and_wait();
    cpus_.claim_one();
    ++awake_;
    for (detail::Backoff backoff; work_ == nullptr; backoff.pause()) {
      if (is_stopping_) return;
    }
    run_share(member);
    barrier_.arrive_and_wait();
  }
}

void ForkJoinPool::stop() {
  is_stopping_ = true;
  // Arrive for the caller, and for any threads that failed to start.
  if (!is_woken_) (void)barrier_.arrive(static_cast<std::ptrdiff_t>(size() - threads_.size()));
  threads_.clear();
}

void ForkJoinPool::run_share(std::size_t member) {
  try {
    (*work_)(member);
  } catch (...) {
    failures_[member] = std::current_exception();
  }
  --at_work_;
}

void ForkJoinPool::wake() {
  if (std::exchange(is_woken_, true)) return;
  at_work_ = size();
  cpus_.clear();
  cpus_.claim_one();
  // Arrive without waiting, because the caller could wake from a wait on another CPU.
  (void)barrier_.arrive();
  while (awake_ < threads_.size()) std::this_thread::yield();
  awake_ = 0;
}

void ForkJoinPool::run(const std::function<void(std::size_t)>& work) {
  wake();
  work_ = &work;
  run_share(0);
  // Spin before sleeping, because a wake-up takes as long as several requests.
  const auto spin_deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
  for (detail::Backoff backoff; at_work_ > 0 && std::chrono::steady_clock::now() < spin_deadline;)
    backoff.pause();
  barrier_.arrive_and_wait();
  work_ = nullptr;
  is_woken_ = false;
  for (std::exception_ptr& failure : failures_) {
    if (failure) std::rethrow_exception(std::exchange(failure, nullptr));
  }
}

}  // namespace sluice::bench
