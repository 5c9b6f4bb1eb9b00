// An asynchronous request has three phases: it waits for its stream, runs on a worker, and waits
// for its copies out of the staging ring. Only the second phase occupies a worker. One watcher
// thread polls all requests in the other two phases, because neither an event nor a copy can wake a
// thread.

#include "schedule/scheduler.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <thread>

#include "base/free_list.hpp"
#include "base/spin_lock.hpp"
#include "memory/device_context.hpp"

namespace sluice::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto poll_interval = 20us;
constexpr std::size_t most_idle_events = 1024;

class ScheduledJob final : public Job,
                           public PoolTask,
                           public std::enable_shared_from_this<ScheduledJob> {
 public:
  using Job::Job;

  [[nodiscard]] std::unique_ptr<ExpectedPoolTask> expect() const {
    return std::make_unique<ExpectedPoolTask>(bytes_, node_);
  }

  /// Queues the job for a worker. Called once the stream has reached the job.
  void post() noexcept {
    try {
      post_task(shared_from_this(), bytes_, node_);
    } catch (...) {
      reject(current_error());
    }
  }

  /// Ends the job with `error`, unless a worker has already started it.
  void reject(const Error& error) noexcept {
    if (is_taken_.exchange(true)) return;
    failure_ = deep_copy_of(error);
    end();
  }

  void run() noexcept override;
  void cancel() override;
  std::chrono::microseconds make_progress() override;

  [[nodiscard]] bool has_settled() { return failure_ || task_->has_settled(); }
  void settle_and_end() {
    attempt([this] { task_->settle(); });
    end();
  }

 private:
  const std::uint64_t bytes_ = task_->bytes();
  const int node_ = task_->node();
  std::atomic<bool> is_taken_ = false;
};

struct IdleEvents final : DeviceContext::Part {
  explicit IdleEvents(Device /*device*/) {}
  void release_idle() override { events.clear(); }

  FreeList<Event> events;
};

class Watcher {
 public:
  /// Posts the job once the work that is now in `stream` has finished. The device must be current.
  void await_stream(Device device, Stream stream, std::shared_ptr<ScheduledJob> job) {
    (void)start();
    auto event = DeviceContext::part<IdleEvents>(device).events.take();
    if (!event || event->has_ended()) event = std::make_unique<Event>(device);
    event->record(stream.handle);
    // The key includes the thread, since one handle can name a different stream on each thread.
    const StreamKey key{device.runtime, device.index, stream.handle, std::this_thread::get_id()};
    auto expected = job->expect();
    Job::enlist(job);
    Lock lock(arrivals_lock_);
    new_waiting_.emplace_back(key, Waiting{std::move(event), std::move(expected), std::move(job)});
    wake(lock);
  }

  /// Ends the job once its copies have finished. Returns false if there is no watcher thread.
  bool await_copies(std::shared_ptr<ScheduledJob> job) {
    if (!start()) return false;
    Lock lock(arrivals_lock_);
    new_settling_.push_back(std::move(job));
    wake(lock);
    return true;
  }

  /// Drops a job that has ended before its stream has reached it.
  void remove(const ScheduledJob* job) {
    const std::lock_guard lock(poll_mutex_);
    collect_arrivals();
    for (auto& [key, waiting] : waiting_by_stream_) {
      const auto found = std::ranges::find(waiting, job, [](auto& one) { return one.job.get(); });
      if (found != waiting.end()) waiting.erase(found);
    }
  }

  /// Starts the watcher thread if necessary, and returns whether it runs. At the process's thread
  /// limit, the threads that wait for requests do the polling instead.
  bool start() {
    if (has_thread_) return true;
    const std::lock_guard lock(starting_);
    if (!has_thread_) {
      has_thread_ = !unavailable_reason(
          [this] { start_thread("sluice-watch", any_node, [this] { serve(); }).detach(); });
    }
    return has_thread_;
  }
  [[nodiscard]] bool has_thread() const { return has_thread_; }

  /// Polls all jobs once. Returns whether any job is left to watch.
  bool poll_jobs() {
    const std::lock_guard lock(poll_mutex_);
    collect_arrivals();
    std::erase_if(settling_, [](const auto& job) {
      const bool has_settled = job->has_settled();
      if (has_settled) job->settle_and_end();
      return has_settled;
    });
    for (auto stream = waiting_by_stream_.begin(); stream != waiting_by_stream_.end();) {
      std::deque<Waiting>& waiting = stream->second;
      // A stream passes its events in order, so only the first event needs to be polled.
      while (!waiting.empty() && try_post(waiting.front())) waiting.pop_front();
      stream = waiting.empty() ? waiting_by_stream_.erase(stream) : std::next(stream);
    }
    return !settling_.empty() || !waiting_by_stream_.empty();
  }

 private:
  using Lock = std::unique_lock<SpinLock>;
  using StreamKey = std::tuple<Runtime*, int, StreamHandle, std::thread::id>;
  struct Waiting {
    std::unique_ptr<Event> event;
    std::unique_ptr<ExpectedPoolTask> expected;
    std::shared_ptr<ScheduledJob> job;
  };

  /// Posts a waiting job. Returns false if the stream has not reached the job yet.
  bool try_post(Waiting& waiting) {
    try {
      const DeviceScope scope(waiting.event->device());
      if (!waiting.event->has_happened()) return false;
      auto& idle = DeviceContext::part<IdleEvents>(waiting.event->device());
      idle.events.put(std::move(waiting.event), most_idle_events);
      waiting.expected.reset();
      waiting.job->post();
    } catch (...) {
      waiting.event.reset();
      waiting.job->reject(current_error());
    }
    return true;
  }

  void collect_arrivals() {
    const Lock lock(arrivals_lock_);
    for (auto& [key, waiting] : new_waiting_) waiting_by_stream_[key].push_back(std::move(waiting));
    std::ranges::move(new_settling_, std::back_inserter(settling_));
    new_waiting_.clear();
    new_settling_.clear();
  }

  void wake(Lock& lock) {
    const bool is_asleep = std::exchange(is_asleep_, false);
    lock.unlock();
    if (is_asleep) arrived_.notify_one();
  }

  // The watcher sleeps between polls, since the workers may need every CPU.
  [[noreturn]] void serve() {
    for (;;) {
      if (poll_jobs()) {
        std::this_thread::sleep_for(poll_interval);
        continue;
      }
      Lock lock(arrivals_lock_);
      is_asleep_ = new_waiting_.empty() && new_settling_.empty();
      arrived_.wait(lock, [this] { return !is_asleep_; });
    }
  }

  std::mutex starting_;
  std::atomic<bool> has_thread_ = false;

  /// New jobs have a separate lock, so that submitting threads never wait for a call into a
  /// runtime.
  SpinLock arrivals_lock_;
  std::vector<std::pair<StreamKey, Waiting>> new_waiting_;
  std::vector<std::shared_ptr<ScheduledJob>> new_settling_;
  bool is_asleep_ = false;
  std::condition_variable_any arrived_;

  std::mutex poll_mutex_;
  std::map<StreamKey, std::deque<Waiting>> waiting_by_stream_;
  std::vector<std::shared_ptr<ScheduledJob>> settling_;
};

Watcher& watcher() { return process_wide<Watcher>(); }

void ScheduledJob::run() noexcept {
  if (is_taken_.exchange(true)) return;
  bool is_watched = false;
  attempt([&] {
    require_no_failed_read();
    receipt_ = task_->start(context());
    // If no other task is waiting, this thread waits for the copies itself, which is faster.
    is_watched = bytes_of_waiting_tasks() > 0 && !task_->has_settled() &&
                 watcher().await_copies(shared_from_this());
  });
  if (!is_watched) settle_and_end();
}

void ScheduledJob::cancel() {
  Job::cancel();
  if (is_taken_) return;
  watcher().remove(this);
  reject(cancellation());
}

std::chrono::microseconds ScheduledJob::make_progress() {
  if (!watcher().has_thread()) (void)watcher().poll_jobs();
  if (run_task_if_no_worker(node_)) return {};
  return watcher().has_thread() || is_taken_ ? 10ms : poll_interval * 10;
}

}  // namespace

std::shared_ptr<Job> schedule(Stream after, std::unique_ptr<Task> task) {
  const auto job = make_for_this_process<ScheduledJob>(std::move(task));
  Job::order_behind(job, after, Order::after_stream);
  if (after.backend != Backend::host) {
    const Device device = Device::of(after);
    const DeviceScope scope(device);
    require_running(device, after.handle);
    if (!device.runtime->is_known_idle(after.handle)) {
      watcher().await_stream(device, after, job);
      return job;
    }
  }
  Job::enlist(job);
  job->post();
  return job;
}

}  // namespace sluice::detail
