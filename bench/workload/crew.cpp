#include "workload/crew.hpp"

#include <chrono>
#include <utility>

#include "base/backoff.hpp"

namespace sluice::bench {

Crew::Crew(std::size_t size) : meeting_(static_cast<std::ptrdiff_t>(size)), failures_(size) {
  try {
    for (std::size_t member = 1; member < size; ++member)
      threads_.emplace_back([this, member] { serve(member); });
  } catch (...) {
    dismiss();
    throw;
  }
}

void Crew::serve(std::size_t member) {
  for (;;) {
    meeting_.arrive_and_wait();
    cpus_.claim_one();
    ++awake_;
    for (detail::Backoff backoff; work_ == nullptr; backoff.pause()) {
      if (is_dismissed_) return;
    }
    do_part(member);
    meeting_.arrive_and_wait();
  }
}

void Crew::dismiss() {
  is_dismissed_ = true;
  // Arrive for the caller, and for any threads that failed to start.
  if (!is_standing_by_)
    (void)meeting_.arrive(static_cast<std::ptrdiff_t>(size() - threads_.size()));
  threads_.clear();
}

void Crew::do_part(std::size_t member) {
  try {
    (*work_)(member);
  } catch (...) {
    failures_[member] = std::current_exception();
  }
  --at_work_;
}

void Crew::stand_by() {
  if (std::exchange(is_standing_by_, true)) return;
  at_work_ = size();
  cpus_.clear();
  cpus_.claim_one();
  // Arrive without waiting, because the caller could wake from a wait on another CPU.
  (void)meeting_.arrive();
  while (awake_ < threads_.size()) std::this_thread::yield();
  awake_ = 0;
}

void Crew::run(const std::function<void(std::size_t)>& work) {
  stand_by();
  work_ = &work;
  do_part(0);
  // Spin before sleeping, because a wake-up takes as long as several requests.
  const auto bedtime = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
  for (detail::Backoff backoff; at_work_ > 0 && std::chrono::steady_clock::now() < bedtime;)
    backoff.pause();
  meeting_.arrive_and_wait();
  work_ = nullptr;
  is_standing_by_ = false;
  for (std::exception_ptr& failure : failures_) {
    if (failure) std::rethrow_exception(std::exchange(failure, nullptr));
  }
}

}  // namespace sluice::bench
