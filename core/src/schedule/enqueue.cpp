// An enqueued request has two halves, which alternate at a `StreamGate`. The stream's half is fully
// enqueued before the call returns. For each step it has a wait, the GPU's work on a slot of the
// gate's buffer, and a signal. The other half runs on the gate's thread, which reads or writes each
// step's slot as a separate transfer.
//
// The halves synchronize through two counters, which both equal `base` before the request:
//
//   value          the thread opens it when              the stream signals it when
//   base + 1       earlier requests have left the gate   its earlier work has ended
//   base + 2 + k   step k has been read or written       the GPU has done step k
//   the last       all is done, or has failed            it has passed its last wait

#include "schedule/enqueue.hpp"

#include <algorithm>

#include "base/workers.hpp"
#include "schedule/gate_pool.hpp"

namespace sluice::detail {
namespace {

using namespace std::chrono_literals;

struct EnqueuedWrites {
  std::atomic<std::size_t> unfinished = 0;
};

class EnqueuedJob final : public Job,
                          public PoolTask,
                          public std::enable_shared_from_this<EnqueuedJob> {
 public:
  EnqueuedJob(std::unique_ptr<EnqueuedTask> task, GateTicket ticket,
              std::unique_ptr<GateSteps> steps)
      : Job(std::move(task), "enqueued"), ticket_(std::move(ticket)), steps_(std::move(steps)) {}

  static void enqueue_work(const std::shared_ptr<EnqueuedJob>& job, StreamHandle stream) {
    const std::shared_ptr<StreamGate> gate = job->ticket_.gate();
    const std::lock_guard lock(gate->enqueueing);
    job->base_ = gate->reserve(job->count_ + 2);
    // Start the thread's half first: a full stream blocks further enqueueing until it makes
    // progress.
    gate->hand_over([job] { job->serve(); });
    try {
      job->enqueue_stream_half(stream);
    } catch (...) {
      job->abandon(current_error(), stream);
    }
    job->is_enqueued_ = true;
  }

  std::chrono::microseconds make_progress() override {
    try {
      if (const auto gate = gate_for_waiters_.lock()) gate->require_alive();
    } catch (const Error& error) {
      abort_with(error);
      has_lost_stream_ = true;
    }
    return 1ms;
  }

  /// The check runs on a worker, because a call into the runtime may block until this job has
  /// ended.
  void poll() override {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_check_.load()) return;
    next_check_ = std::chrono::steady_clock::time_point::max();
    post_task(shared_from_this(), 0, node_);
  }

  void run() noexcept override {
    if (!has_ended()) (void)make_progress();
    next_check_ = std::chrono::steady_clock::now() + time_between_checks;
  }

 private:
  [[nodiscard]] std::uint64_t value_of(std::size_t step) const { return base_ + 2 + step; }
  [[nodiscard]] std::uint64_t last_value() const { return value_of(count_); }

  // Functions that run on the caller's thread.

  void enqueue_stream_half(StreamHandle stream) {
    gate_.hold_stream(stream, base_ + 1);
    gate_.signal_from(stream, base_ + 1);
    for (std::size_t step = 0; step < count_; ++step) {
      // A read waits until its own slot is filled. A write waits until the slot's previous step is
      // stored.
      if (reads_ || step >= StreamGate::slots)
        gate_.hold_stream(stream, value_of(reads_ ? step : step - StreamGate::slots));
      steps_->enqueue_work(step, stream);
      gate_.signal_from(stream, value_of(step));
    }
    gate_.hold_stream(stream, last_value());
    gate_.signal_from(stream, last_value());
    gate_.note_end(stream);
  }

  /// Called if only a part of the stream's half was enqueued, so the last signal may never come.
  void abandon(const Error& error, StreamHandle stream) noexcept {
    abort_with(error);
    release_on(gate_.device(), [&](Runtime& runtime) { runtime.wait_for_stream(stream); });
    has_lost_stream_ = true;
  }

  void abort_with(const Error& error) {
    const std::lock_guard lock(abort_mutex_);
    if (!abort_error_) abort_error_ = deep_copy_of(error);
    is_aborted_ = true;
  }

  // Functions that run on the gate's thread.

  void serve() noexcept {
    gate_.open(base_ + 1);
    attempt([this] {
      await(base_ + 1);
      require_no_failed_read();
      serve_steps();
    });
    if (failure_ && reads_) clear_buffer();
    gate_.open(last_value());
    for (Backoff backoff; !is_enqueued_ || (gate_.reached() < last_value() && !has_lost_stream_);)
      backoff.pause();
    attempt([this] {
      require_not_aborted();
      steps_->succeed(receipt_);
      task_->settle();
    });
    if (!reads_) --process_wide<EnqueuedWrites>().unfinished;
    steps_.reset();
    ticket_.release();
    end();
  }

  void serve_steps() try {
    RequestContext own = context();
    own.node = node_;
    own.is_awaited_by_stream = true;
    receipt_ += steps_->begin(own);
    std::size_t reviewed = 0;
    const auto review_up_to = [&](std::size_t end) {
      for (; reviewed < end; ++reviewed) {
        await(value_of(reviewed));
        steps_->review(reviewed);
      }
    };
    for (std::size_t step = 0; step < count_; ++step) {
      if (!reads_) await(value_of(step));
      if (reads_ && step >= StreamGate::slots) review_up_to(step - StreamGate::slots + 1);
      receipt_ += steps_->serve(step, own);
      gate_.open(value_of(steps_done_++));
    }
    if (steps_->needs_review()) review_up_to(count_);
  } catch (const Error&) {
    steps_->explain_failure();
    throw;
  }

  /// After a failure the remaining copies still run, so they must not deliver another request's
  /// bytes.
  void clear_buffer() {
    if (count_ == 0) return;
    for (Backoff backoff; gate_.reached() < base_ + 1 + steps_done_ && !has_lost_stream_;)
      backoff.pause();
    std::ranges::fill(gate_.buffer(), std::byte{0});
  }

  void await(std::uint64_t value) {
    for (Backoff backoff; gate_.reached() < value; backoff.pause()) require_not_aborted();
  }

  void require_not_aborted() {
    if (!is_aborted_) return;
    const std::lock_guard lock(abort_mutex_);
    throw deep_copy_of(*abort_error_);
  }

  GateTicket ticket_;
  StreamGate& gate_ = *ticket_.gate();
  const std::weak_ptr<StreamGate> gate_for_waiters_ = ticket_.gate();
  std::unique_ptr<GateSteps> steps_;
  const std::size_t count_ = steps_->count();
  const bool reads_ = task_->direction() == Direction::read;
  const int node_ = gate_.device().numa_node();
  std::uint64_t base_ = 0;
  std::size_t steps_done_ = 0;
  static constexpr auto time_between_checks = 100ms;
  std::atomic<std::chrono::steady_clock::time_point> next_check_{std::chrono::steady_clock::now() +
                                                                 time_between_checks};
  std::atomic<bool> is_enqueued_ = false;
  std::atomic<bool> is_aborted_ = false;
  std::atomic<bool> has_lost_stream_ = false;
  std::mutex abort_mutex_;
  std::optional<Error> abort_error_;
};

void require_path_for_stream(const EnqueuedTask::Memory& memory) {
  const Path path = memory.path;
  const bool needs_runtime = is_host_memory(memory.space)
                                 ? path == Path::staged || is_vendors(path)
                                 : path != Path::automatic && path != Path::staged;
  if (!needs_runtime) return;
  fail(ErrorKind::unavailable, "the path {} cannot serve {} memory while a stream waits; use auto",
       to_string(path), to_string(memory.space));
}

std::optional<Error> certain_failure(const EnqueuedTask& task) noexcept {
  // An earlier enqueued write may still extend the file, so the read's range cannot be checked yet.
  if (task.direction() == Direction::write || process_wide<EnqueuedWrites>().unfinished > 0)
    return std::nullopt;
  try {
    task.require_readable();
    return std::nullopt;
  } catch (...) {
    return current_error();
  }
}

}  // namespace

std::shared_ptr<Job> run_in_order(Order order, Stream stream, std::unique_ptr<Task> task,
                                  const std::optional<Error>& failure) {
  auto job =
      make_for_this_process<Job>(std::move(task), order == Order::in_stream ? "enqueued" : "async");
  Job::order_behind(job, stream, order);
  Job::enlist(job);
  if (failure) job->attempt([&] { throw Error(*failure); });
  job->run_here(stream);
  return job;
}

std::shared_ptr<Job> enqueue(Stream stream, std::unique_ptr<EnqueuedTask> task) {
  const auto run_here = [&](const std::optional<Error>& failure = std::nullopt) {
    return run_in_order(Order::in_stream, stream, std::move(task), failure);
  };
  if (stream.backend == Backend::host) return run_here();
  const EnqueuedTask::Memory memory = task->memory();
  const Device device = Device::of(stream);
  require_path_for_stream(memory);
  if (!is_host_memory(memory.space) && memory.device.runtime != device.runtime) {
    fail(ErrorKind::invalid_argument, "a {} stream cannot copy {} memory",
         to_string(stream.backend), to_string(memory.space));
  }
  const DeviceScope scope(device);
  require_running(device, stream.handle);
  if (const auto failure = certain_failure(*task)) return run_here(failure);
  if (lacks_concurrent_access(memory.space, memory.device)) return run_here();
  GateTicket ticket(device, stream.handle);
  std::unique_ptr<GateSteps> steps = ticket ? task->steps_at(*ticket.gate()) : nullptr;
  if (!steps) return run_here();

  const bool writes = task->direction() == Direction::write;
  const auto job =
      make_for_this_process<EnqueuedJob>(std::move(task), std::move(ticket), std::move(steps));
  Job::order_behind(job, stream, Order::in_stream);
  Job::enlist(job);
  if (writes) ++process_wide<EnqueuedWrites>().unfinished;
  EnqueuedJob::enqueue_work(job, stream.handle);
  return job;
}

}  // namespace sluice::detail
