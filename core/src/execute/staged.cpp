// The executor `staged`: each piece passes through a slot of the staging ring. A read fills the
// slot from the storage, and then copies it to the destination. A write does the reverse.

#include <map>
#include <mutex>
#include <vector>

#include "base/cpu_cache.hpp"
#include "execute/cached_source.hpp"
#include "execute/executors.hpp"
#include "execute/packed_copies.hpp"
#include "execute/segment_queue.hpp"
#include "memory/copy_stream.hpp"

namespace sluice::detail {
namespace {

/// Prepares the ring's blocks for DMA, if the volume has a controller that needs prepared memory.
class PreparedBlocks {
 public:
  PreparedBlocks(const Volume& volume, bool is_needed) : volume_(volume), is_needed_(is_needed) {}

  PreparedBuffer* of(const Staging& block) {
    if (!is_needed_) return nullptr;
    const std::lock_guard lock(mutex_);
    auto& prepared = by_serial_[block.serial()];
    if (!prepared)
      prepared = volume_.prepare({block.data(), block.size(), Space::host}, Access::read_write);
    return prepared.get();
  }

 private:
  const Volume& volume_;
  bool is_needed_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::unique_ptr<PreparedBuffer>> by_serial_;
};

/// One thread of a write, or of a read that bypasses the page cache. It keeps several pieces in
/// flight, which finish in any order.
class QueueingThread {
 public:
  QueueingThread(Execution& execution, const Step& step, unsigned depth, PreparedBlocks& blocks)
      : execution_(execution),
        step_(step),
        ring_(*execution.ring_user),
        blocks_(blocks),
        slots_(depth),
        copies_(execution.copier()) {
    for (unsigned index = depth; index-- > 0;) free_.push_back(index);
    if (!reads() && !is_host_memory(execution.transfer.space)) stream_.emplace(execution.device);
  }

  void run() {
    for (Backoff backoff; start_pieces();) {
      if (advance()) {
        backoff = {};
      } else if (stream_ && stream_->marks_pending() > 0) {
        // Poll, because a copy finishes within microseconds, and nothing would wake this thread.
        backoff.pause();
      } else {
        storage_ended(queue_->wait());
      }
    }
  }

 private:
  [[nodiscard]] bool reads() const { return execution_.transfer.reads(); }
  [[nodiscard]] bool is_idle() const { return free_.size() == slots_.size(); }

  /// Starts as many pieces as possible. Returns whether any piece is in flight.
  bool start_pieces() {
    while (!free_.empty()) {
      if (auto slot = ring_.try_take()) {
        begin(std::move(*slot));
        continue;
      }
      if (!is_idle()) break;
      // Release the queue before blocking: the holders of the ring's memory may be waiting for it.
      queue_.reset();
      auto slot = ring_.take();
      if (!slot) break;
      begin(std::move(*slot));
    }
    return !is_idle();
  }

  void begin(RingUser::Slot slot) {
    if (!queue_) queue_.emplace(execution_, step_, static_cast<unsigned>(slots_.size()), nullptr);
    const unsigned index = free_.back();
    free_.pop_back();
    const RingUser::Slot& taken = slots_[index].emplace(std::move(slot));
    if (stream_) {
      copies_.copy(Direction::write, execution_.segments(), taken.part, taken.memory,
                   stream_->enqueueing());
      return stream_->mark(index);
    }
    if (!reads())
      copy_packed_by_cpu(Direction::write, execution_.segments(), taken.part, taken.memory);
    start_storage(index);
  }

  /// Handles one finished copy or storage command. Returns whether there was one.
  bool advance() {
    if (const auto copied = stream_ ? stream_->reached() : std::nullopt) {
      start_storage(static_cast<unsigned>(*copied));
      return true;
    }
    const auto stored = queue_->poll();
    if (stored) storage_ended(*stored);
    return stored.has_value();
  }

  void start_storage(unsigned index) {
    const RingUser::Slot& slot = *slots_[index];
    queue_->push(index, slot.part, slot.memory, blocks_.of(*slot.block->memory));
  }

  void storage_ended(unsigned index) {
    if (reads()) std::move(*slots_[index]).deliver();
    slots_[index].reset();
    free_.push_back(index);
  }

  const Execution& execution_;
  const Step& step_;
  RingUser& ring_;
  PreparedBlocks& blocks_;
  std::vector<std::optional<RingUser::Slot>> slots_;
  std::vector<unsigned> free_;
  PackedCopies copies_;
  /// The stream for a write from a GPU. Its copies go in the opposite direction to the pump's
  /// copies, and overlap with them.
  std::optional<CopyStream> stream_;
  std::optional<SegmentQueue> queue_;
};

/// Runs `body` on the step's threads. A thread that fails stops the threads that wait for a slot.
template <class Body>
void parallel_while_on_ring(Execution& execution, const Step& step, const Body& body) {
  Parallelism parallelism = execution.parallelism(step);
  parallelism.threads = static_cast<unsigned>(
      std::min(std::size_t{parallelism.threads}, divide_up(step.part.size, step.piece)));
  parallel_while(parallelism, [&] {
    try {
      return body();
    } catch (...) {
      execution.ring_user->stop();
      throw;
    }
  });
}

void fill_by_cpu(Execution& execution, const Step& step, Probe& probe) {
  CachedSource source(execution, step, probe);
  parallel_while_on_ring(execution, step, [&] {
    auto slot = execution.ring_user->take();
    if (!slot) return false;
    source.read(slot->part, slot->memory, execution.ring_user->is_gpu_waiting());
    const bool is_last = slot->part.end() == step.part.end();
    std::move(*slot).deliver();
    return !is_last;
  });
}

void run_threads_with_depth(Execution& execution, const Step& step) {
  const Volume& volume = execution.volume();
  PreparedBlocks blocks(volume,
                        step.access == AccessMethod::queue && volume.traits().needs_mapping);
  const auto depth = static_cast<unsigned>(
      std::min(std::size_t{step.depth}, divide_up(step.part.size, step.piece)));
  parallel_while_on_ring(execution, step, [&] {
    const DeviceScope scope(execution.copier());
    QueueingThread(execution, step, depth, blocks).run();
    return false;
  });
}

}  // namespace

Receipt run_staged(Execution& execution, const Step& step, Probe& probe) {
  const bool is_queued = step.access == AccessMethod::queue;
  const bool is_by_cpu = execution.transfer.reads() && !is_queued;
  // Use a small alignment, so that no padding separates the adjacent slots of one request.
  const std::size_t alignment = is_queued                      ? probe.queue_alignment().memory
                                : step.piece % cache_line == 0 ? cache_line
                                                               : 1;
  const bool is_quick =
      is_by_cpu || step.part.size <= step.piece || execution.volume().traits().served_by_cpu;
  // A slot stays in use while the GPU copies from it, so a queued read needs twice its depth in
  // slots.
  const std::size_t depth =
      std::size_t{step.depth} * (is_queued && execution.transfer.reads() ? 2 : 1);
  execution.ring_user.emplace(
      execution.copier(), execution.segments(),
      RingUser::Shape{step.part, step.piece, alignment, step.threads * depth * step.piece,
                      is_quick ? RingMemory::Pace::quick : RingMemory::Pace::slow,
                      step.is_scattered, execution.context.is_cancelled});
  is_by_cpu ? fill_by_cpu(execution, step, probe) : run_threads_with_depth(execution, step);
  return execution.receipt(step.part, is_queued ? IoMode::queued_through_buffer : IoMode::blocking);
}

}  // namespace sluice::detail
