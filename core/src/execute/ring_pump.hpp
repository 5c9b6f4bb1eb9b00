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

/// Sends the full slots of a staging ring to its GPU, in batches that mix all requests. It has no
/// thread: whoever delivers a slot, or waits for the ring, works it for everybody.
class RingPump {
 public:
  /// The step that some slots belong to. It lives until its `demand` has none in flight.
  struct Recipient {
    const Segments& segments;
    const std::size_t bytes;
    RingMemory::Demand demand;
    /// Several pumps share its slots, which go out in any order.
    const bool is_scattered;
    /// Its slots go back unsent from then on.
    std::atomic<bool> is_stopped = false;
    /// Unless it is scattered. It belongs to the thread that works the pump.
    std::uint64_t sent_up_to = demand.rest.offset;
    /// Whoever raises it sets `failure`.
    std::atomic<bool> has_failed = false;
    std::optional<Error> failure{};
  };

  RingPump(Device device, RingMemory& memory, std::size_t largest_batch)
      : device_(device), memory_(memory), largest_batch_(largest_batch), copies_(device) {}

  void deliver(Recipient& recipient, const RingMemory::Slot& slot);
  /// Takes back the slots whose copies have ended and sends full ones, unless another thread is
  /// doing so. A caller who `may_block` has nothing else to do.
  void work(bool may_block = false) noexcept;
  [[nodiscard]] bool is_running_dry() const;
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

  /// Both say whether there were any.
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
  /// The bytes of the slots that have been delivered, and are not back yet.
  alignas(64) std::atomic<std::size_t> unfinished_ = 0;
  std::atomic<Clock::time_point> next_look_{};

  /// Guards all below.
  alignas(64) SpinLock lock_;
  std::vector<Delivery> full_;
  /// The oldest first, in both.
  std::vector<Delivery> sent_;
  std::vector<Batch> batches_;
  /// The last batch has no event behind it yet.
  bool is_unmarked_ = false;
  std::size_t last_slot_bytes_ = 0;
  PackedCopies copies_;
  std::optional<CopyStream> stream_;
};

}  // namespace sluice::detail
