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
      identify_data_(identify_controller(admin_)),
      largest_transfer_(std::min(most_bytes_per_command, registers_.quirks().largest_transfer)) {
  if (const std::uint64_t stated = identity().max_transfer_bytes;
      stated != 0 && stated < largest_transfer_)
    largest_transfer_ = static_cast<std::uint32_t>(stated);
  if (identify_data_.retry_delays[1] > Duration::zero()) admin_.allow_retry_delays();
  admin_.expect_shutdown_to_take(identify_data_.shutdown_time);
  const auto wanted =
      std::min<std::size_t>(most_external_queues + 1, registers_.reachable_queues() - 1);
  pool_ = std::vector<PooledQueue>(admin_.request_queues(static_cast<std::uint32_t>(wanted)));
}

Controller::~Controller() {
  if (!admin_.is_owner()) return;
  try {
    for (const PooledQueue& pooled : pool_) {
      if (pooled.queue) admin_.remove(pooled.queue->id());
    }
  } catch (const Error&) {
    // The controller is stopped next, which deletes the remaining queues.
  }
}

Controller::PooledQueue& Controller::acquire_queue(QueueWait wait) {
  require_own();
  // Each thread tries its previous queue first, so that threads do not share cache lines.
  thread_local std::size_t preferred = 0;
  std::optional<std::chrono::steady_clock::time_point> deadline;
  for (Backoff backoff;; backoff.pause()) {
    registers_.throw_if_abandoned();
    std::size_t index = preferred < pool_.size() ? preferred : 0;
    for (std::size_t tried = 0; tried < pool_.size(); ++tried) {
      PooledQueue& pooled = pool_[index];
      if (!pooled.lent.load(std::memory_order_relaxed) &&
          !pooled.lent.exchange(true, std::memory_order_acquire)) {
        preferred = index;
        return pooled;
      }
      index = index + 1 == pool_.size() ? 0 : index + 1;
    }
    if (wait == QueueWait::unlimited) continue;
    const auto now = std::chrono::steady_clock::now();
    if (!deadline) deadline = now + registers_.command_timeout();
    if (now > *deadline)
      fail_system(ErrorKind::io, EBUSY, "{} has had no queue for a request in a stream",
                  registers_.name());
  }
}

void Controller::rebuild_queue(PooledQueue& pooled, std::uint32_t capacity) {
  const auto id = static_cast<std::uint16_t>(&pooled - pool_.data() + 1);
  auto fresh = std::make_unique<Queue>(registers_, id, capacity + 1, largest_transfer_);
  const std::lock_guard lock(admin_mutex_);
  if (pooled.queue) admin_.remove(pooled.queue->id());
  pooled.queue.reset();
  admin_.create(id, {fresh->submissions_address(), fresh->completions_address(), capacity + 1});
  pooled.queue = std::move(fresh);
}

std::optional<std::uint16_t> Controller::create_external_queue(const RingAddresses& rings) {
  require_own();
  const std::lock_guard lock(admin_mutex_);
  // Search from the last queue, and never take the first, so that host threads always have a queue.
  for (std::size_t index = pool_.size() - 1; index > 0; --index) {
    PooledQueue& pooled = pool_[index];
    if (pooled.lent.exchange(true, std::memory_order_acquire)) continue;
    const auto id = static_cast<std::uint16_t>(index + 1);
    try {
      if (pooled.queue) admin_.remove(id);
      pooled.queue.reset();
      admin_.create(id, rings);
    } catch (...) {
      pooled.lent.store(false, std::memory_order_release);
      throw;
    }
    return id;
  }
  return std::nullopt;
}

void Controller::delete_external_queue(std::uint16_t id) noexcept {
  if (!admin_.is_owner()) return;
  const std::lock_guard lock(admin_mutex_);
  try {
    admin_.remove(id);
  } catch (const Error& error) {
    registers_.give_up(error.kind(), error.what());
  }
  pool_[id - 1].lent.store(false, std::memory_order_release);
}

Controller::Lease::Lease(Controller& controller, std::uint32_t depth, QueueWait wait)
    : pooled_(controller.acquire_queue(wait)) {
  const std::uint32_t capacity = std::min(std::clamp(depth, usual_capacity, max_depth),
                                          controller.identity().max_queue_entries - 1);
  if (pooled_.queue && pooled_.queue->engine().capacity() >= capacity) return;
  try {
    controller.rebuild_queue(pooled_, capacity);
  } catch (...) {
    pooled_.lent.store(false, std::memory_order_release);
    throw;
  }
}

Controller::Lease::~Lease() {
  if (pooled_.queue->engine().in_flight() > 0) pooled_.queue->drain();
  pooled_.lent.store(false, std::memory_order_release);
}

}  // namespace sluice::detail::nvme
