#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <list>
#include <mutex>
#include <optional>

namespace sluice::detail::nvme {

/// Limits the software controller's bandwidth. It models a drive that serves one command at a time,
/// each for (size / bandwidth) seconds. No thread sleeps. As on a real drive, submitted commands
/// make progress while the host is not polling.
class Pacer {
 public:
  using Clock = std::chrono::steady_clock;

  /// The pacing state of one ring.
  struct RingState {
    /// When each of the ring's waiting commands was first seen.
    std::list<Clock::time_point> seen;
    std::optional<Clock::time_point> due;
  };

  explicit Pacer(std::uint64_t bytes_per_second) : bytes_per_second_(bytes_per_second) {}

  [[nodiscard]] bool is_limited() const { return bytes_per_second_ != 0; }

  /// Whether the first of a ring's `waiting` commands is due. If so, the caller must serve it.
  [[nodiscard]] bool is_due(RingState& pacing, std::size_t bytes, std::uint32_t waiting) {
    const Clock::time_point now = Clock::now();
    pacing.seen.resize(waiting, now);
    if (!pacing.due) {
      const std::chrono::duration<double> needed(static_cast<double>(bytes) /
                                                 static_cast<double>(bytes_per_second_));
      const std::lock_guard lock(mutex_);
      busy_until_ =
          std::max(busy_until_, pacing.seen.front()) + std::chrono::ceil<Clock::duration>(needed);
      pacing.due = busy_until_;
    }
    if (now < *pacing.due) return false;
    pacing.due.reset();
    pacing.seen.pop_front();
    return true;
  }

 private:
  std::uint64_t bytes_per_second_;
  std::mutex mutex_;
  Clock::time_point busy_until_;
};

}  // namespace sluice::detail::nvme
