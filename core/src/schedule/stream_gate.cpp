#include "schedule/stream_gate.hpp"

#include "base/fail.hpp"

namespace sluice::detail {
namespace {

Pages pages_within(const PersistentReservation& reservation, Device device) {
  if (reservation.size() == 0) fail(ErrorKind::unavailable, "the pinned limit spares no memory");
  Pages pages = Pages::anonymous(reservation.size(), device.numa_node());
  pages.keep_from_children();
  pages.touch();
  return pages;
}

}  // namespace

StreamGate::StreamGate(Device device, std::size_t wanted)
    : device_(device),
      reservation_(wanted),
      pages_(pages_within(reservation_, device)),
      pinning_(device, pages_.data(), pages_.size(), Access::read_write),
      thread_(start_thread("sluice-gate", device.numa_node(), [this] { serve(); })) {}

StreamGate::~StreamGate() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

StreamGate::Counter StreamGate::make_counter() const {
  std::uint64_t* counter = device_.runtime->create_counter();
  if (counter == nullptr)
    fail(ErrorKind::unavailable, "this device's streams cannot wait for the host");
  *counter = 0;
  return {counter, [device = device_, context = context_](auto* ended) {
            release_on(device, [&](Runtime& runtime) {
              if (runtime.context_identity() == context) runtime.destroy_counter(ended);
            });
          }};
}

std::shared_ptr<Scratch> StreamGate::scratch() {
  const std::lock_guard lock(enqueueing);
  std::shared_ptr<Scratch> shared = scratch_.lock();
  if (!shared)
    scratch_ = shared = Scratch::borrow(device_, slot_bytes(), Scratch::Lifetime::stream_ordered);
  return shared;
}

void StreamGate::hand_over(std::function<void()> serve) {
  {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::move(serve));
  }
  changed_.notify_one();
}

void StreamGate::hold_stream(StreamHandle stream, std::uint64_t until) {
  device_.runtime->await_counter(opened_.get(), until, stream);
}

void StreamGate::signal_from(StreamHandle stream, std::uint64_t value) {
  device_.runtime->set_counter(reached_.get(), value, stream);
}

void StreamGate::require_alive() const {
  const DeviceScope scope(device_);
  if (last_work_.has_ended()) fail(ErrorKind::runtime, "the device was reset under a request");
  (void)last_work_.has_happened();
}

void StreamGate::serve() {
  for (std::unique_lock lock(mutex_);; lock.lock()) {
    changed_.wait(lock, [this] { return is_stopping_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    const std::function<void()> next = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    next();
  }
}

}  // namespace sluice::detail
