#include "schedule/job.hpp"

#include "base/spin_lock.hpp"

namespace sluice::detail {
namespace {

struct UnfinishedJobs {
  SpinLock lock;
  std::list<std::shared_ptr<Job>> all;
};

}  // namespace

void Job::enlist(const std::shared_ptr<Job>& job) {
  std::list<std::shared_ptr<Job>> entry{job};
  job->task_->accept();
  job->place_in_list_ = entry.begin();
  auto& jobs = process_wide<UnfinishedJobs>();
  const std::lock_guard lock(jobs.lock);
  jobs.all.splice(jobs.all.end(), entry);
}

void Job::wait_for_all() {
  auto& jobs = process_wide<UnfinishedJobs>();
  for (std::unique_lock lock(jobs.lock); !jobs.all.empty(); lock.lock()) {
    const std::shared_ptr<Job> oldest = jobs.all.front();
    lock.unlock();
    oldest->wait();
  }
}

void Job::wait(std::chrono::nanoseconds limit) {
  // A small request ends in less time than it takes to sleep and be woken.
  constexpr std::chrono::nanoseconds stay_awake = std::chrono::microseconds(30);
  if (has_ended()) return;
  const auto waited = [start = std::chrono::steady_clock::now()] {
    return std::chrono::steady_clock::now() - start;
  };
  for (Backoff backoff; !has_ended() && waited() < std::min(stay_awake, limit);) backoff.pause();
  while (!has_ended() && waited() < limit) {
    const std::chrono::nanoseconds patience = attend();
    std::unique_lock lock(mutex_);
    ended_.wait_for(lock, std::min(patience, limit - waited()), [this] { return has_ended(); });
  }
}

Receipt Job::outcome() const {
  if (failure_) throw own_copy_of(*failure_);
  return receipt_;
}

void Job::run_here(Stream after) {
  task_->accept();
  attempt([&] {
    wait_for(after);
    receipt_ = task_->run();
  });
  end();
}

void Job::end() noexcept {
  task_.reset();
  {
    const std::lock_guard lock(mutex_);
    has_ended_.store(true, std::memory_order_release);
  }
  ended_.notify_all();
  if (!place_in_list_) return;
  std::list<std::shared_ptr<Job>> entry;
  auto& jobs = process_wide<UnfinishedJobs>();
  const std::lock_guard lock(jobs.lock);
  entry.splice(entry.end(), jobs.all, *place_in_list_);
}

}  // namespace sluice::detail
