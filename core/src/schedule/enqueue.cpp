// A request in a stream has two halves, which take turns at a gate. The stream's half is all put
// in before the call returns: for each chunk a wait, a copy between the gate's buffer and the GPU,
// and a signal. The gate's thread reads or writes each chunk as a transfer of its own.
//
// With `base` as the value of both counters before the request:
//
//   value          the thread opens it when              the stream signals it when
//   base + 1       earlier requests have left the gate   its earlier work has ended
//   base + 2 + k   chunk k has been read or written      chunk k has been copied
//   the last       all is done, or has failed            it has passed its last wait

#include "schedule/enqueue.hpp"

#include <algorithm>

#include "execute/checked_move.hpp"
#include "execute/packed_copies.hpp"
#include "nvme/controller.hpp"
#include "schedule/gate_pool.hpp"

namespace sluice::detail {
namespace {

using namespace std::chrono_literals;

/// While the stream copies one chunk, the next is ready and a third is being read.
constexpr std::size_t buffer_slots = 3;

/// How a range of the storage passes through a gate's buffer. A chunk lies at the same place in its
/// page as in the storage, so that a drive can fill it in place.
class Chunks {
 public:
  Chunks(Extent range, std::span<std::byte> buffer)
      : range_(range),
        start_(round_down(range.offset, page_size())),
        buffer_(buffer.data()),
        size_(round_down(buffer.size() / buffer_slots, page_size())) {}

  [[nodiscard]] std::size_t count() const {
    return range_.size == 0 ? 0 : divide_up(range_.end() - start_, size_);
  }
  [[nodiscard]] Extent stored(std::size_t chunk) const {
    const std::uint64_t start = std::max(range_.offset, start_ + chunk * size_);
    return {start, std::min(range_.end(), start_ + (chunk + 1) * size_) - start};
  }
  [[nodiscard]] Extent part(std::size_t chunk) const {
    return {stored(chunk).offset - range_.offset, stored(chunk).size};
  }
  [[nodiscard]] std::byte* memory(std::size_t chunk) const {
    return buffer_ + (stored(chunk).offset - start_) % (size_ * buffer_slots);
  }

 private:
  Extent range_;
  std::uint64_t start_;
  std::byte* buffer_;
  std::size_t size_;
};

struct EnqueuedWrites {
  std::atomic<std::size_t> unfinished = 0;
};

class EnqueuedJob final : public Job,
                          public Errand,
                          public std::enable_shared_from_this<EnqueuedJob> {
 public:
  EnqueuedJob(std::unique_ptr<Operation> operation, GateTicket ticket)
      : Job(std::move(operation), "enqueued"), ticket_(std::move(ticket)) {}

  static void put_in(const std::shared_ptr<EnqueuedJob>& job, StreamHandle stream) {
    const std::shared_ptr<StreamGate> gate = job->ticket_.gate();
    const std::lock_guard lock(gate->enqueueing);
    job->base_ = gate->reserve(job->chunks_.count() + 2);
    // The thread's half starts first, since a stream that is full takes no more until it moves.
    gate->hand_over([job] { job->serve(); });
    try {
      job->put_in_stream_half(stream);
    } catch (...) {
      job->abandon(current_error(), stream);
    }
    job->is_put_in_ = true;
  }

  std::chrono::microseconds attend() override {
    try {
      if (const auto gate = gate_for_waiters_.lock()) gate->require_alive();
    } catch (const Error& error) {
      break_off(error);
      has_lost_stream_ = true;
    }
    return 1ms;
  }

  /// A call into the runtime may block until this job has ended, so a worker makes it.
  void poll() override {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_check_.load()) return;
    next_check_ = std::chrono::steady_clock::time_point::max();
    post_errand(shared_from_this(), 0, node_);
  }

  void run() noexcept override {
    if (!has_ended()) (void)attend();
    next_check_ = std::chrono::steady_clock::now() + time_between_checks;
  }

 private:
  [[nodiscard]] std::uint64_t value_of(std::size_t chunk) const { return base_ + 2 + chunk; }
  [[nodiscard]] std::uint64_t last_value() const { return value_of(chunks_.count()); }

  // The caller's side.

  void put_in_stream_half(StreamHandle stream) {
    const Places& places = transfer_.segments.places;
    gate_.hold_stream(stream, base_ + 1);
    gate_.signal_from(stream, base_ + 1);
    if (transfer_.reads() && kind_of(transfer_.space) == MemoryKind::managed)
      gate_.device().runtime->prefetch(places.origin, places.reach, gate_.device().index, stream);
    PackedCopies copies(gate_.device());
    for (std::size_t chunk = 0; chunk < chunks_.count(); ++chunk) {
      // A read needs its chunk, and a write the slot of an earlier one.
      if (transfer_.reads() || chunk >= buffer_slots)
        gate_.hold_stream(stream, value_of(transfer_.reads() ? chunk : chunk - buffer_slots));
      copies.copy(transfer_.direction, transfer_.segments, chunks_.part(chunk),
                  chunks_.memory(chunk), stream);
      gate_.signal_from(stream, value_of(chunk));
    }
    gate_.hold_stream(stream, last_value());
    gate_.signal_from(stream, last_value());
    gate_.note_end(stream);
  }

  /// The stream has only a part of its half, and may never give the last signal.
  void abandon(const Error& error, StreamHandle stream) noexcept {
    break_off(error);
    release_on(gate_.device(), [&](Runtime& runtime) { runtime.wait_for_stream(stream); });
    has_lost_stream_ = true;
  }

  void break_off(const Error& error) {
    const std::lock_guard lock(breakage_mutex_);
    if (!breakage_) breakage_ = own_copy_of(error);
    is_broken_ = true;
  }

  // The side of the gate's thread.

  void serve() noexcept {
    gate_.open(base_ + 1);
    attempt([this] {
      await(base_ + 1);
      require_no_failed_read();
      if (trace_ != nullptr) trace_->begin();
      is_host_memory(transfer_.space) ? move(transfer_.segments, Purpose::awaited_by_stream)
                                      : move_chunks();
    });
    if (failure_ && transfer_.reads()) clear_buffer();
    gate_.open(last_value());
    for (Backoff backoff; !is_put_in_ || (gate_.reached() < last_value() && !has_lost_stream_);)
      backoff.pause();
    attempt([this] {
      require_unbroken();
      if (trace_ != nullptr) trace_->add(receipt_);
      task_->settle();
    });
    if (!transfer_.reads()) --process_wide<EnqueuedWrites>().unfinished;
    ticket_.give_back();
    end();
  }

  void move_chunks() {
    const Extent range = transfer_.segments.ranges.covered;
    storage_.volume.require_inside(transfer_.direction, range);
    if (!transfer_.reads() && range.size > 0) storage_.volume.before_write(range);
    for (std::size_t chunk = 0; chunk < chunks_.count(); ++chunk) {
      if (!transfer_.reads() || chunk >= buffer_slots)
        await(value_of(transfer_.reads() ? chunk - buffer_slots : chunk));
      move(Segments::one(chunks_.memory(chunk), chunks_.stored(chunk)), Purpose::through_buffer);
      gate_.open(value_of(chunks_done_++));
    }
  }

  void move(const Segments& segments, Purpose purpose) {
    Transfer transfer{transfer_.direction, segments, Space::host, transfer_.options, purpose};
    if (purpose == Purpose::through_buffer) {
      transfer.options.path = Path::automatic;
      transfer.request_bytes = transfer_.segments.size;
      transfer.bytes_to_follow =
          transfer_.segments.ranges.covered.end() - segments.ranges.covered.end();
    }
    // A drive's last queue may be with a thread that is stuck in the runtime until this has ended.
    const nvme::Controller::Impatience impatience;
    if (storage_.volume.traits().needs_mapping) transfer.options.threads = 1;
    Execution execution(storage_, transfer, Device::current(Backend::host));
    execution.is_cancelled = &is_cancelled_;
    execution.node = node_;
    receipt_ += checked_move(execution);
  }

  /// The copies that are left run all the same, and must bring no other request's bytes.
  void clear_buffer() {
    if (chunks_.count() == 0) return;
    for (Backoff backoff; gate_.reached() < base_ + 1 + chunks_done_ && !has_lost_stream_;)
      backoff.pause();
    std::ranges::fill(gate_.buffer(), std::byte{0});
  }

  void await(std::uint64_t value) {
    for (Backoff backoff; gate_.reached() < value; backoff.pause()) require_unbroken();
  }

  void require_unbroken() {
    if (!is_broken_) return;
    const std::lock_guard lock(breakage_mutex_);
    throw own_copy_of(*breakage_);
  }

  GateTicket ticket_;
  StreamGate& gate_ = *ticket_.gate();
  const std::weak_ptr<StreamGate> gate_for_waiters_ = ticket_.gate();
  StorageState& storage_ = static_cast<Operation&>(*task_).execution().storage;
  const Transfer& transfer_ = static_cast<Operation&>(*task_).execution().transfer;
  TracedRequest* const trace_ = static_cast<Operation&>(*task_).trace();
  const int node_ = gate_.device().numa_node();
  /// Host memory needs no copies, and so has none.
  const Chunks chunks_{
      is_host_memory(transfer_.space) ? Extent{} : transfer_.segments.ranges.covered,
      gate_.buffer()};
  std::uint64_t base_ = 0;
  std::size_t chunks_done_ = 0;
  static constexpr auto time_between_checks = 100ms;
  std::atomic<std::chrono::steady_clock::time_point> next_check_{std::chrono::steady_clock::now() +
                                                                 time_between_checks};
  std::atomic<bool> is_put_in_ = false;
  std::atomic<bool> is_broken_ = false;
  std::atomic<bool> has_lost_stream_ = false;
  std::mutex breakage_mutex_;
  std::optional<Error> breakage_;
};

void require_path_for_stream(const Transfer& transfer) {
  const Path path = transfer.options.path;
  const bool needs_runtime = is_host_memory(transfer.space)
                                 ? path == Path::staged || is_vendors(path)
                                 : path != Path::automatic && path != Path::staged;
  if (!needs_runtime) return;
  fail(ErrorKind::unavailable, "the path {} cannot serve {} memory while a stream waits; use auto",
       to_string(path), to_string(transfer.space));
}

/// Copies that are in a stream cannot be taken back, so a read that is bound to fail gets none.
std::optional<Error> foreseen_failure(const Execution& execution) noexcept {
  // An earlier request may yet make the file longer.
  if (!execution.transfer.reads() || process_wide<EnqueuedWrites>().unfinished > 0)
    return std::nullopt;
  try {
    execution.volume().require_inside(Direction::read, execution.segments().ranges.covered);
    return std::nullopt;
  } catch (...) {
    return current_error();
  }
}

}  // namespace

std::shared_ptr<Job> enqueue(Stream stream, std::unique_ptr<Operation> operation) {
  Execution& execution = operation->execution();
  const auto run_here = [&](const std::optional<Error>& failure = std::nullopt) {
    auto job = make_for_this_process<Job>(std::move(operation), "enqueued");
    Job::order_behind(job, stream, Order::in_stream);
    Job::enlist(job);
    if (failure) job->attempt([&] { throw Error(*failure); });
    job->run_here(stream);
    return job;
  };
  if (stream.backend == Backend::host) return run_here();
  const Transfer& transfer = execution.transfer;
  const Device device = Device::of(stream);
  require_path_for_stream(transfer);
  if (!is_host_memory(transfer.space) && execution.device.runtime != device.runtime) {
    fail(ErrorKind::invalid_argument, "a {} stream cannot copy {} memory",
         to_string(stream.backend), to_string(transfer.space));
  }
  const DeviceScope scope(device);
  require_running(device, stream.handle);
  if (const auto failure = foreseen_failure(execution)) return run_here(failure);
  if (lacks_concurrent_access(transfer.space, execution.device)) return run_here();
  GateTicket ticket(device, stream.handle);
  if (!ticket) return run_here();

  const bool writes = !transfer.reads();
  const auto job = make_for_this_process<EnqueuedJob>(std::move(operation), std::move(ticket));
  Job::order_behind(job, stream, Order::in_stream);
  Job::enlist(job);
  if (writes) ++process_wide<EnqueuedWrites>().unfinished;
  EnqueuedJob::put_in(job, stream.handle);
  return job;
}

}  // namespace sluice::detail
