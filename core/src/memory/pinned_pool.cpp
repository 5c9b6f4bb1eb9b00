#include "memory/pinned_pool.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <vector>

#include <sluice/resources.hpp>

#include "base/container.hpp"
#include "base/fail.hpp"
#include "base/process.hpp"
#include "memory/pages.hpp"

namespace sluice::detail {

struct PinnedBlock {
  PinnedBlock(Device owner, std::size_t size)
      : device(owner), pages(Pages::anonymous(size, owner.numa_node())) {
    pages.keep_from_children();
    // Touch the pages here, since the runtime would zero them under a lock that all threads need.
    if (device != Device::current(Backend::host)) pages.touch();
    pin();
  }

  [[nodiscard]] std::size_t size() const { return pages.size(); }
  void pin() {
    if (!pinning || pinning->was_reset())
      pinning.emplace(device, pages.data(), size(), Access::read_write);
  }

  Device device;
  Pages pages;
  std::optional<Pinning> pinning;
  static inline std::atomic<std::uint64_t> made = 0;
  std::uint64_t serial = ++made;
};

namespace {

constexpr std::size_t granule = min_pinned_limit;

/// Unpinning can wait for every kernel on the device, so idle blocks are freed only as a last
/// resort, and never with the lock held.
class PinnedPool {
 public:
  std::unique_ptr<PinnedBlock> borrow(Device device, std::size_t wanted, std::size_t least,
                                      Staging::Need need) {
    // A device's claim expires after this time. A ring that still needs a block asks again far
    // sooner.
    constexpr std::chrono::milliseconds claim_lasts{50};
    std::unique_lock lock(mutex_);
    const auto now = std::chrono::steady_clock::now();
    if (is_claimed_ && claimant_ != device && now < claim_ends_) return nullptr;
    auto block = find_block(lock, device, wanted, least, need);
    if (!lock) lock.lock();
    is_claimed_ = !block && need == Staging::Need::wait;
    std::tie(claimant_, claim_ends_) = std::pair(device, now + claim_lasts);
    return block;
  }

  std::unique_ptr<PinnedBlock> find_block(std::unique_lock<std::mutex>& lock, Device device,
                                          std::size_t wanted, std::size_t least,
                                          Staging::Need need) {
    const std::size_t smallest = round_up(least, granule);
    for (;; free_oldest(lock)) {
      if (smallest > shared_limit()) {
        fail(ErrorKind::unavailable, "a piece of {} bytes exceeds the pinned limit of {}{}", least,
             limit_,
             persistent_ > 0 ? ", less what KernelReaders, CachedArrays and enqueued requests hold"
                             : "");
      }
      // Under a small limit, blocks are kept small, so that one can be copied while another is
      // filled.
      const std::size_t ideal =
          std::max(smallest, round_down(std::min(wanted, shared_limit() / 4), granule));
      if (auto block = take_idle(device, ideal, 4 * ideal)) return block;
      if (room() >= ideal) return allocate(lock, device, ideal);
      if (auto block = take_idle(device, least, limit_)) return block;
      if (room() >= smallest) return allocate(lock, device, smallest);
      if (need == Staging::Need::go_on || idle_.empty()) return nullptr;
    }
  }

  [[nodiscard]] bool is_short() const { return waiters_ > 0 || is_claimed_ || is_overdrawn_; }

  void release(std::unique_ptr<PinnedBlock> block) {
    std::unique_lock lock(mutex_);
    idle_.push_back(std::move(block));
    shrink_to(lock, shared_limit());
    changed_.notify_all();
  }

  std::size_t reserve(std::size_t wanted) {
    std::unique_lock lock(mutex_);
    wanted = round_up(wanted, granule);
    while (room() < std::max(granule, std::min(wanted, shared_limit()) / 2)) make_room(lock);
    const std::size_t granted = std::min(wanted, room());
    pinned_ += granted;
    return granted;
  }

  void unreserve(std::size_t size) {
    const std::lock_guard lock(mutex_);
    pinned_ -= size;
    is_overdrawn_ = pinned_ > shared_limit();
    changed_.notify_all();
  }

  std::size_t reserve_persistent(std::size_t wanted) {
    std::unique_lock lock(mutex_);
    const auto share = [&] {
      return std::min(round_up(wanted, granule), round_down(shared_limit() / 2, granule));
    };
    while (room() < share()) make_room(lock);
    const std::size_t granted = share();
    persistent_ += granted;
    changed_.notify_all();
    return granted;
  }

  void unreserve_persistent(std::size_t size) {
    const std::lock_guard lock(mutex_);
    persistent_ -= size;
    changed_.notify_all();
  }

  void set_limit(std::size_t limit) {
    std::unique_lock lock(mutex_);
    limit_ = limit;
    shrink_to(lock, shared_limit());
    changed_.notify_all();
  }

  void release_idle() {
    std::unique_lock lock(mutex_);
    shrink_to(lock, 0);
  }

  std::size_t limit() {
    const std::lock_guard lock(mutex_);
    return limit_;
  }

  std::size_t pinned() {
    const std::lock_guard lock(mutex_);
    return pinned_ + persistent_;
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  /// Returns the part of the limit that requests share. If the limit has been lowered below the
  /// long-lived reservations, requests still get one granule.
  [[nodiscard]] std::size_t shared_limit() const {
    return round_down(std::max(limit_, persistent_ + granule) - persistent_, granule);
  }
  [[nodiscard]] std::size_t room() const {
    return shared_limit() - std::min(pinned_, shared_limit());
  }

  /// Removes and returns the smallest idle block of `size` to `most` bytes, or null.
  std::unique_ptr<PinnedBlock> take_idle(Device device, std::size_t size, std::size_t most) {
    auto best = idle_.end();
    for (auto block = idle_.begin(); block != idle_.end(); ++block) {
      if ((*block)->device != device || (*block)->size() < size || (*block)->size() > most)
        continue;
      if (best == idle_.end() || (*block)->size() <= (*best)->size()) best = block;
    }
    if (best == idle_.end()) return nullptr;
    std::unique_ptr<PinnedBlock> block = std::move(*best);
    idle_.erase(best);
    return block;
  }

  std::unique_ptr<PinnedBlock> allocate(Lock& lock, Device device, std::size_t size) {
    pinned_ += size;
    lock.unlock();
    try {
      return std::make_unique<PinnedBlock>(device, size);
    } catch (...) {
      unreserve(size);
      throw;
    }
  }

  void free_oldest(Lock& lock) {
    std::unique_ptr<PinnedBlock> block = std::move(idle_.front());
    idle_.erase(idle_.begin());
    const std::size_t size = block->size();
    lock.unlock();
    block.reset();
    unreserve(size);
    lock.lock();
  }

  void shrink_to(Lock& lock, std::size_t size) {
    while (pinned_ > size && !idle_.empty()) free_oldest(lock);
    is_overdrawn_ = pinned_ > shared_limit();
  }

  /// Frees an idle block. If there is none, all pinned memory is borrowed, so this waits for a
  /// return.
  void make_room(Lock& lock) {
    if (idle_.empty()) {
      ++waiters_;
      changed_.wait(lock);
      --waiters_;
    } else {
      free_oldest(lock);
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  /// The idle blocks, oldest first.
  std::vector<std::unique_ptr<PinnedBlock>> idle_;
  std::atomic<unsigned> waiters_ = 0;
  /// A device whose ring has no block claims the next free block. Otherwise another device's busy
  /// ring would always take the block back at once.
  std::atomic<bool> is_claimed_ = false;
  Device claimant_;
  std::chrono::steady_clock::time_point claim_ends_;
  std::atomic<bool> is_overdrawn_ = false;
  /// Pinned memory cannot be reclaimed, so the default limit is at most 1/8 of a container's
  /// memory.
  std::size_t limit_ = std::clamp<std::uint64_t>(
      round_down(container_limits().memory_bytes.value_or(~std::uint64_t{0}) / 8, granule), granule,
      default_pinned_limit);
  std::size_t pinned_ = 0;
  std::size_t persistent_ = 0;
};

PinnedPool& pool() { return process_wide<PinnedPool>(); }

}  // namespace

std::optional<Staging> Staging::borrow(Device device, std::size_t wanted, std::size_t least,
                                       Need need) {
  auto block = pool().borrow(device, wanted, least, need);
  if (!block) return std::nullopt;
  Staging staging(std::move(block));
  staging.block_->pin();
  return staging;
}

Staging::Staging(std::unique_ptr<PinnedBlock> block) : block_(std::move(block)) {}
Staging::Staging(Staging&& other) noexcept = default;
Staging& Staging::operator=(Staging&& other) noexcept {
  std::swap(block_, other.block_);
  return *this;
}
Staging::~Staging() {
  if (block_) pool().release(std::move(block_));
}
std::byte* Staging::data() const { return block_->pages.data(); }
std::size_t Staging::size() const { return block_->size(); }
std::uint64_t Staging::serial() const { return block_->serial; }

bool is_pinned_memory_short() { return pool().is_short(); }

PinnedReservation::PinnedReservation(std::size_t wanted) : size_(pool().reserve(wanted)) {}
PinnedReservation::~PinnedReservation() { pool().unreserve(size_); }

PersistentReservation::PersistentReservation(std::size_t wanted)
    : size_(pool().reserve_persistent(wanted)) {}
PersistentReservation::~PersistentReservation() { pool().unreserve_persistent(size_); }

void set_pinned_cap(std::size_t bytes) { pool().set_limit(bytes); }
void release_idle_staging() { pool().release_idle(); }

}  // namespace sluice::detail

namespace sluice {

std::size_t pinned_limit() { return detail::pool().limit(); }
std::size_t pinned_bytes() { return detail::pool().pinned(); }

}  // namespace sluice
