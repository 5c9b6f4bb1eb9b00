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

/// The shared state behind a `Request`: a task that finishes in the background, and its outcome.
class Job {
 public:
  /// `call` is the kind of call, for the trace.
  explicit Job(std::unique_ptr<Task> task, const char* call = "async")
      : task_(std::move(task)), number_in_trace_(task_->detach(call)) {}
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  /// Records the job's position after the work that is now in `stream`. Call this on the caller's
  /// thread, before the job can start.
  static void order_behind(const std::shared_ptr<Job>& job, Stream stream, Order order);
  /// Registers the job, so that `wait_for_all` waits for it.
  static void enlist(const std::shared_ptr<Job>& job);
  static void wait_for_all();

  /// Whether this is a forked child's copy of the job, which will never finish.
  [[nodiscard]] bool is_inherited() const { return !creator_.is_this_process(); }
  [[nodiscard]] bool has_ended() const { return has_ended_.load(std::memory_order_acquire); }
  [[nodiscard]] std::uint64_t number_in_trace() const { return number_in_trace_; }
  void wait(std::chrono::nanoseconds limit = std::chrono::nanoseconds::max());
  /// Returns the receipt, or throws the job's error. The job must have ended.
  [[nodiscard]] Receipt outcome();
  [[nodiscard]] bool is_outcome_seen() const { return is_outcome_seen_; }
  /// Prints the job's error, if any. Use this instead of `outcome` where nobody can catch an error.
  void report_failure() noexcept;

  virtual void cancel() { is_cancelled_ = true; }
  /// Called by a thread that waits for the job, to help it make progress. Returns the time until
  /// the next call is due.
  virtual std::chrono::microseconds make_progress() { return {}; }
  /// Like `make_progress`, for a thread that only tests whether the job has ended.
  virtual void poll() { (void)make_progress(); }

  /// Runs `work` unless the job has already failed, and records an exception as the job's failure.
  template <class Work>
  void attempt(const Work& work) noexcept {
    try {
      if (!failure_) work();
    } catch (...) {
      failure_ = current_error();
      if (enqueued_read_) enqueued_read_->note_failure(*failure_);
    }
  }
  /// Runs the whole task on this thread, after the earlier work of `after`, and ends the job.
  void run_here(Stream after);
  /// Ends the job. Nothing accesses the task's memory afterwards. The caller must hold a reference
  /// to the job.
  void end() noexcept;

 protected:
  [[nodiscard]] RequestContext context() const {
    return {.is_cancelled = &is_cancelled_, .traced_call = task_->traced_call()};
  }
  /// Call this once the stream has reached the job. See stream_order.hpp.
  void require_no_failed_read() const {
    if (write_) write_->require_no_failed_read();
  }

  std::unique_ptr<Task> task_;
  Receipt receipt_;
  std::optional<Error> failure_;
  std::atomic<bool> is_cancelled_ = false;

 private:
  std::uint64_t number_in_trace_;
  ProcessMark creator_;
  std::optional<EnqueuedRead> enqueued_read_;
  std::optional<OrderedWrite> write_;
  std::atomic<bool> is_outcome_seen_ = false;
  std::atomic<bool> has_ended_ = false;
  std::mutex mutex_;
  std::condition_variable ended_;
  std::optional<std::list<std::shared_ptr<Job>>::iterator> place_in_list_;
};

}  // namespace sluice::detail
