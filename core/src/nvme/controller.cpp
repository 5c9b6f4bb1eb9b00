#include "nvme/controller.hpp"

#include <algorithm>

#include <sluice/options.hpp>

#include "base/backoff.hpp"

namespace sluice::detail::nvme {
namespace {

/// Each command id has its own PRP lists. This limit keeps those lists to three pages per id.
constexpr std::uint32_t most_bytes_per_command = 4 * mib;
/// The minimum queue capacity. Most requests fit, so a queue seldom has to be recreated.
constexpr std::uint32_t usual_capacity = 63;

}  // namespace

Controller::Controller(std::string name, std::unique_ptr<Transport> transport,
                       Duration command_timeout)
    : registers_(std::move(name), std::move(transport), command_timeout),
      admin_(registers_),
      identified_(identify_controller(admin_)),
      largest_transfer_(std::min(most_bytes_per_command, registers_.quirks().largest_transfer)) {
  if (const std::uint64_t stated = identity().max_transfer_bytes;
      stated != 0 && stated < largest_transfer_)
    largest_transfer_ = static_cast<std::uint32_t>(stated);
  if (identified_.retry_delays[1] > Duration::zero()) admin_.allow_retry_delays();
  admin_.expect_shutdown_to_take(identified_.shutdown_time);
  const auto wanted =
      std::min<std::size_t>(most_given_queues + 1, registers_.reachable_queues() - 1);
  places_ = std::vector<Place>(admin_.request_queues(static_cast<std::uint32_t>(wanted)));
}

Controller::~Controller() {
  if (!admin_.is_owner()) return;
  try {
    for (const Place& place : places_) {
      if (place.queue) admin_.remove(place.queue->id());
    }
  } catch (const Error&) {
    // The controller is stopped next, which deletes the remaining queues.
  }
}

Controller::Place& Controller::take_place(QueueWait wait) {
  require_own();
  // Each thread tries its previous queue first, so that threads do not share cache lines.
  thread_local std::size_t favourite = 0;
  std::optional<std::chrono::steady_clock::time_point> deadline;
  for (Backoff backoff;; backoff.pause()) {
    registers_.throw_if_abandoned();
    std::size_t index = favourite < places_.size() ? favourite : 0;
    for (std::size_t tried = 0; tried < places_.size(); ++tried) {
      Place& place = places_[index];
      if (!place.lent.load(std::memory_order_relaxed) &&
          !place.lent.exchange(true, std::memory_order_acquire)) {
        favourite = index;
        return place;
      }
      index = index + 1 == places_.size() ? 0 : index + 1;
    }
    if (wait == QueueWait::unlimited) continue;
    const auto now = std::chrono::steady_clock::now();
    if (!deadline) deadline = now + registers_.command_timeout();
    if (now > *deadline)
      fail_system(ErrorKind::io, EBUSY, "{} has had no queue for a request in a stream",
                  registers_.name());
  }
}

void Controller::rebuild_queue(Place& place, std::uint32_t capacity) {
  const auto id = static_cast<std::uint16_t>(&place - places_.data() + 1);
  auto fresh = std::make_unique<Queue>(registers_, id, capacity + 1, largest_transfer_);
  const std::lock_guard lock(admin_mutex_);
  if (place.queue) admin_.remove(place.queue->id());
  place.queue.reset();
  admin_.create(id, {fresh->submissions_address(), fresh->completions_address(), capacity + 1});
  place.queue = std::move(fresh);
}

std::optional<std::uint16_t> Controller::give_queue(const RingAddresses& rings) {
  require_own();
  const std::lock_guard lock(admin_mutex_);
  // Search from the last queue, and never take the first, so that host threads always have a queue.
  for (std::size_t index = places_.size() - 1; index > 0; --index) {
    Place& place = places_[index];
    if (place.lent.exchange(true, std::memory_order_acquire)) continue;
    const auto id = static_cast<std::uint16_t>(index + 1);
    try {
      if (place.queue) admin_.remove(id);
      place.queue.reset();
      admin_.create(id, rings);
    } catch (...) {
      place.lent.store(false, std::memory_order_release);
      throw;
    }
    return id;
  }
  return std::nullopt;
}

void Controller::take_queue_back(std::uint16_t id) noexcept {
  if (!admin_.is_owner()) return;
  const std::lock_guard lock(admin_mutex_);
  try {
    admin_.remove(id);
  } catch (const Error& error) {
    registers_.give_up(error.kind(), error.what());
  }
  places_[id - 1].lent.store(false, std::memory_order_release);
}

Controller::Lease::Lease(Controller& controller, std::uint32_t depth, QueueWait wait)
    : place_(controller.take_place(wait)) {
  const std::uint32_t capacity = std::min(std::clamp(depth, usual_capacity, max_depth),
                                          controller.identity().max_queue_entries - 1);
  if (place_.queue && place_.queue->engine().capacity() >= capacity) return;
  try {
    controller.rebuild_queue(place_, capacity);
  } catch (...) {
    place_.lent.store(false, std::memory_order_release);
    throw;
  }
}

Controller::Lease::~Lease() {
  if (place_.queue->engine().in_flight() > 0) place_.queue->drain();
  place_.lent.store(false, std::memory_order_release);
}

}  // namespace sluice::detail::nvme
