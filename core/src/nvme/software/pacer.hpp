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
  struct Turn {
    /// When each of the ring's waiting commands was first seen.
    std::list<Clock::time_point> seen;
    std::optional<Clock::time_point> due;
  };

  explicit Pacer(std::uint64_t bytes_per_second) : bytes_per_second_(bytes_per_second) {}

  [[nodiscard]] bool holds_back() const { return bytes_per_second_ != 0; }

  /// Whether the first of a ring's `waiting` commands is due. If so, the caller must serve it.
  [[nodiscard]] bool admits(Turn& turn, std::size_t bytes, std::uint32_t waiting) {
    const Clock::time_point now = Clock::now();
    turn.seen.resize(waiting, now);
    if (!turn.due) {
      const std::chrono::duration<double> needed(static_cast<double>(bytes) /
                                                 static_cast<double>(bytes_per_second_));
      const std::lock_guard lock(mutex_);
      busy_until_ =
          std::max(busy_until_, turn.seen.front()) + std::chrono::ceil<Clock::duration>(needed);
      turn.due = busy_until_;
    }
    if (now < *turn.due) return false;
    turn.due.reset();
    turn.seen.pop_front();
    return true;
  }

 private:
  std::uint64_t bytes_per_second_;
  std::mutex mutex_;
  Clock::time_point busy_until_;
};

}  // namespace sluice::detail::nvme
