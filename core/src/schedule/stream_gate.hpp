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

/// A place where one of the program's streams and a thread of Sluice's wait for each other: two
/// counters, a pinned buffer, and that thread. It serves requests one after another.
///
/// While a stream waits here, any call into the runtime may block until it goes on, on any thread.
/// So the gate's thread makes no such call, and shares no memory or lock with threads that do.
class StreamGate {
 public:
  /// Gets `wanted` bytes, or as many as the pinned limit spares. Throws `unavailable` if that is
  /// none, or there is no thread or counter to be had. The device is current.
  StreamGate(Device device, std::size_t wanted);
  StreamGate(const StreamGate&) = delete;
  StreamGate& operator=(const StreamGate&) = delete;
  /// It is idle.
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
  /// Device memory of a slot's size, which the requests at this gate use one after another. Null if
  /// none can be had. The device is current.
  [[nodiscard]] std::shared_ptr<Scratch> scratch();
  /// That of the device when the gate was made. A reset ends the gate.
  [[nodiscard]] std::uint64_t context() const { return context_; }

  // The stream's side.

  /// Held from `reserve` until the last of a request's work is in its stream.
  std::mutex enqueueing;
  /// Sets aside the next `count` values of the counters, and returns the value before them.
  [[nodiscard]] std::uint64_t reserve(std::uint64_t count) {
    return std::exchange(reserved_, reserved_ + count);
  }
  /// Has the thread run `serve` after those before it.
  void hand_over(std::function<void()> serve);
  void hold_stream(StreamHandle stream, std::uint64_t until);
  void signal_from(StreamHandle stream, std::uint64_t value);
  /// After a request's last work.
  void note_end(StreamHandle stream) { last_work_.record(stream); }
  /// Throws if the runtime has given up on the device, so that the stream will never come.
  void require_alive() const;

  // The thread's side.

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
  LastingAllowance allowance_;
  Pages pages_;
  Pinning pinning_;
  /// The thread raises this one and the stream waits for it.
  Counter opened_ = make_counter();
  /// The other way round.
  Counter reached_ = make_counter();
  Event last_work_{device_};
  std::uint64_t reserved_ = 0;
  /// `enqueueing` guards it.
  std::weak_ptr<Scratch> scratch_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> waiting_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace sluice::detail
