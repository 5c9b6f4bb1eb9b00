#include "schedule/job.hpp"

#include "base/spin_lock.hpp"
#include "schedule/background_writes.hpp"

namespace sluice::detail {
namespace {

struct UnfinishedJobs {
  SpinLock lock;
  std::list<std::shared_ptr<Job>> all;
};

}  // namespace

void Job::order_behind(const std::shared_ptr<Job>& job, Stream stream, Order order) {
  if (job->task_->direction() == Direction::write) {
    job->write_.emplace(stream);
  } else if (order == Order::in_stream) {
    job->enqueued_read_.emplace(stream);
  }
}

void Job::enlist(const std::shared_ptr<Job>& job) {
  std::list<std::shared_ptr<Job>> entry{job};
  if (job->write_) track_background_write(job, job->task_->saved_file());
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
  // Spin first: a small request finishes in less time than it takes to sleep and be woken.
  constexpr std::chrono::nanoseconds spin_time = std::chrono::microseconds(30);
  if (has_ended()) return;
  const auto waited = [start = std::chrono::steady_clock::now()] {
    return std::chrono::steady_clock::now() - start;
  };
  for (Backoff backoff; !has_ended() && waited() < std::min(spin_time, limit);) backoff.pause();
  while (!has_ended() && waited() < limit) {
    const std::chrono::nanoseconds interval = make_progress();
    std::unique_lock lock(mutex_);
    ended_.wait_for(lock, std::min(interval, limit - waited()), [this] { return has_ended(); });
  }
}

Receipt Job::outcome() {
  if (!is_outcome_seen_.exchange(true) && failure_ && enqueued_read_ && !is_inherited())
    enqueued_read_->note_outcome_seen();
  if (failure_) throw deep_copy_of(*failure_);
  return receipt_;
}

void Job::report_failure() noexcept {
  if (is_outcome_seen_) return;
  try {
    (void)outcome();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::cancelled)
      print_warning(std::string("a request that nobody waited for failed: ") + error.what());
  }
}

void Job::run_here(Stream after) {
  task_->accept();
  attempt([&] {
    wait_for(after);
    require_no_failed_read();
    receipt_ = task_->run(context());
  });
  end();
}

void Job::end() noexcept {
  task_.reset();
  write_.reset();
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
