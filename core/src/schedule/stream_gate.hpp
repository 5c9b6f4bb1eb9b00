#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "memory/device.hpp"
#include "memory/pages.hpp"
#include "memory/pinned_pool.hpp"
#include "memory/scratch.hpp"

namespace sluice::detail {

/// A rendezvous between the program's streams and one thread of Sluice's. A gate consists of two
/// counters, a pinned buffer and the thread. It serves requests one after another.
///
/// While a stream waits at a gate, any call into the runtime, on any thread, may block until the
/// stream continues. So the gate's thread makes no such call, and shares no memory or lock with
/// threads that do.
class StreamGate {
 public:
  /// Allocates a buffer of `wanted` bytes, or as much as the pinned limit allows. Throws
  /// `unavailable` if no memory, thread or counter is available. The device must be current.
  StreamGate(Device device, std::size_t wanted);
  StreamGate(const StreamGate&) = delete;
  StreamGate& operator=(const StreamGate&) = delete;
  /// The gate must be idle.
  ~StreamGate();

  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] std::span<std::byte> buffer() const { return {pages_.data(), pages_.size()}; }
  /// While the stream copies one slot, the next is ready and a third is being read.
  static constexpr std::size_t slots = 3;
  [[nodiscard]] std::size_t slot_bytes() const {
    return round_down(pages_.size() / slots, page_size());
  }
  [[nodiscard]] std::byte* slot(std::size_t step) const {
    return pages_.data() + step % slots * slot_bytes();
  }
  /// Returns device memory of a slot's size, which the gate's requests use one after another, or
  /// null if none is available. The device must be current.
  [[nodiscard]] std::shared_ptr<Scratch> scratch();
  /// The device's `context_identity` when the gate was created. A device reset invalidates the
  /// gate.
  [[nodiscard]] std::uint64_t context() const { return context_; }

  // Functions for the threads that enqueue work.

  /// Held from `reserve` until the last of a request's work is in its stream.
  std::mutex enqueueing;
  /// Reserves the next `count` values of the counters, and returns the value before them.
  [[nodiscard]] std::uint64_t reserve(std::uint64_t count) {
    return std::exchange(reserved_, reserved_ + count);
  }
  /// Queues `serve` to run on the gate's thread, after all earlier requests.
  void hand_over(std::function<void()> serve);
  void hold_stream(StreamHandle stream, std::uint64_t until);
  void signal_from(StreamHandle stream, std::uint64_t value);
  /// Records an event after a request's last work in the stream.
  void note_end(StreamHandle stream) { last_work_.record(stream); }
  /// Throws if the device has failed or been reset, so that the stream will never reach the gate.
  void require_alive() const;

  // Functions for the gate's thread.

  void open(std::uint64_t value) {
    std::atomic_ref(*opened_).store(value, std::memory_order_release);
  }
  [[nodiscard]] std::uint64_t reached() const {
    return std::atomic_ref(*reached_).load(std::memory_order_acquire);
  }

 private:
  using Counter = std::unique_ptr<std::uint64_t, std::function<void(std::uint64_t*)>>;
  [[nodiscard]] Counter make_counter() const;
  void serve();

  Device device_;
  std::uint64_t context_ = device_.runtime->context_identity();
  PersistentReservation reservation_;
  Pages pages_;
  Pinning pinning_;
  /// The gate's thread raises this counter, and the stream waits for it.
  Counter opened_ = make_counter();
  /// The stream raises this counter, and the gate's thread waits for it.
  Counter reached_ = make_counter();
  Event last_work_{device_};
  std::uint64_t reserved_ = 0;
  /// Guarded by `enqueueing`.
  std::weak_ptr<Scratch> scratch_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> waiting_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace sluice::detail
