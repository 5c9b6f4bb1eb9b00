#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <span>
#include <vector>

#include "base/fail.hpp"
#include "execute/packed_copies.hpp"
#include "execute/ring_memory.hpp"
#include "memory/copy_stream.hpp"

namespace sluice::detail {

/// Copies the full slots of a staging ring to the GPU, in batches that mix all requests. The pump
/// has no thread of its own. Any thread that delivers a slot or waits for the ring calls `work` on
/// behalf of all requests.
class RingPump {
 public:
  /// The step that owns a set of slots. It must live until its `demand` has no bytes in flight.
  struct Recipient {
    const Segments& segments;
    const std::size_t bytes;
    RingMemory::Demand demand;
    /// Whether several pumps share the step's slots, and copy them in any order.
    const bool is_scattered;
    /// Once this is set, the step's slots are freed without being copied.
    std::atomic<bool> is_stopped = false;
    /// The end of the bytes sent so far, unless the step is scattered. Only the thread that runs
    /// the pump accesses it.
    std::uint64_t sent_up_to = demand.rest.offset;
    /// The thread that sets this flag also sets `failure`.
    std::atomic<bool> has_failed = false;
    std::optional<Error> failure{};
  };

  RingPump(Device device, RingMemory& memory, std::size_t largest_batch)
      : device_(device), memory_(memory), largest_batch_(largest_batch), copies_(device) {}

  void deliver(Recipient& recipient, const RingMemory::Slot& slot);
  /// Frees the slots whose copies have finished and sends the full slots, unless another thread is
  /// already doing so. With `may_block`, the caller has nothing else to do, and may wait for the
  /// stream.
  void work(bool may_block = false) noexcept;
  [[nodiscard]] bool is_underfed() const;
  void release_idle_stream();

 private:
  using Clock = std::chrono::steady_clock;
  struct Delivery {
    Recipient* to;
    RingMemory::Slot slot;
  };
  struct Batch {
    std::size_t slots;
    std::size_t bytes;
  };

  /// Both functions return whether they found anything to process.
  bool collect_arrivals();
  bool retire_ended(Clock::time_point now);
  /// Moves the slots of the next batch from `full_` to `sent_`, and returns their bytes.
  std::size_t choose_batch();
  bool send_a_batch();
  [[nodiscard]] std::optional<Error> try_copies(std::span<const Delivery> batch) noexcept;
  void mark();
  void finish_all();
  void retire_oldest();
  void fail_all(const Error& failure) noexcept;
  void drop_stream() noexcept;

  const Device device_;
  RingMemory& memory_;
  const std::size_t largest_batch_;

  alignas(64) SpinLock arrivals_lock_;
  std::vector<Delivery> arrivals_;
  std::atomic<bool> has_arrivals_ = false;
  /// The total size of the slots that have been delivered, and not yet freed.
  alignas(64) std::atomic<std::size_t> unfinished_ = 0;
  std::atomic<Clock::time_point> next_poll_{};

  /// Guards all members below.
  alignas(64) SpinLock lock_;
  std::vector<Delivery> full_;
  /// `sent_` and `batches_` are both ordered oldest first.
  std::vector<Delivery> sent_;
  std::vector<Batch> batches_;
  /// Whether no event has been recorded after the last batch yet.
  bool is_unmarked_ = false;
  std::size_t last_slot_bytes_ = 0;
  PackedCopies copies_;
  std::optional<CopyStream> stream_;
};

}  // namespace sluice::detail
