#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include <sluice/transfer.hpp>

#include "base/process.hpp"
#include "schedule/operation.hpp"
#include "schedule/stream_order.hpp"

namespace sluice::detail {

/// What stands behind a `Request`: a task that ends in the background, and its outcome.
class Job {
 public:
  /// `call` is its kind, for a trace.
  explicit Job(std::unique_ptr<Task> task, const char* call = "async")
      : task_(std::move(task)), number_in_trace_(task_->detach(call)) {}
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  /// On the caller's thread, before the job can start. It follows the work now in `stream`.
  static void order_behind(const std::shared_ptr<Job>& job, Stream stream, Order order);
  /// From now until its end, `wait_for_all` waits for the job.
  static void enlist(const std::shared_ptr<Job>& job);
  static void wait_for_all();

  /// Whether this is a forked child's copy, which nothing will ever end.
  [[nodiscard]] bool is_inherited() const { return !maker_.is_here(); }
  [[nodiscard]] bool has_ended() const { return has_ended_.load(std::memory_order_acquire); }
  [[nodiscard]] std::uint64_t number_in_trace() const { return number_in_trace_; }
  void wait(std::chrono::nanoseconds limit = std::chrono::nanoseconds::max());
  /// Once it has ended. Throws what the job met.
  [[nodiscard]] Receipt outcome();
  [[nodiscard]] bool is_outcome_seen() const { return is_outcome_seen_; }
  /// In place of `outcome`, where nobody could catch an error.
  void report_failure() noexcept;

  virtual void cancel() { is_cancelled_ = true; }
  /// What a thread that waits for the job does for it. Returns how soon that is needed again.
  virtual std::chrono::microseconds attend() { return {}; }
  /// The same for a thread that only asks whether it has ended.
  virtual void poll() { (void)attend(); }

  /// Runs `work`, and notes a failure of it as the job's.
  template <class Work>
  void attempt(const Work& work) noexcept {
    try {
      if (!failure_) work();
    } catch (...) {
      failure_ = current_error();
      if (enqueued_read_) enqueued_read_->note_failure(*failure_);
    }
  }
  /// Runs all of the task on this thread, after the earlier work of `after`, and ends.
  void run_here(Stream after);
  /// Nothing touches the task's memory afterwards. The caller holds a reference to the job.
  void end() noexcept;

 protected:
  [[nodiscard]] RequestContext context() const {
    return {.is_cancelled = &is_cancelled_, .traced_call = task_->traced_call()};
  }
  /// Once the stream has reached the job.
  void require_no_failed_read() const {
    if (write_) write_->require_no_failed_read();
  }

  std::unique_ptr<Task> task_;
  Receipt receipt_;
  std::optional<Error> failure_;
  std::atomic<bool> is_cancelled_ = false;

 private:
  std::uint64_t number_in_trace_;
  ProcessMark maker_;
  std::optional<EnqueuedRead> enqueued_read_;
  std::optional<OrderedWrite> write_;
  std::atomic<bool> is_outcome_seen_ = false;
  std::atomic<bool> has_ended_ = false;
  std::mutex mutex_;
  std::condition_variable ended_;
  std::optional<std::list<std::shared_ptr<Job>>::iterator> place_in_list_;
};

}  // namespace sluice::detail
