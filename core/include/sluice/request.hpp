#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <sluice/receipt.hpp>

namespace sluice {

namespace detail {
class Job;
}

/// A transfer in flight. Destroying it, or assigning over it, waits for the transfer.
/// In a forked child it never waits: a transfer that had not ended at the fork has failed there.
class [[nodiscard]] Request {
 public:
  /// A finished request that moved nothing.
  Request() = default;
  /// For Sluice's own use.
  explicit Request(std::shared_ptr<detail::Job> job) : job_(std::move(job)) {}
  Request(Request&& other) noexcept = default;
  Request& operator=(Request&& other) noexcept;
  ~Request();

  /// Whether `wait()` would return or throw at once.
  [[nodiscard]] bool test() const;
  /// The same, having blocked until that is so or `patience` is over.
  [[nodiscard]] bool test_for(std::chrono::nanoseconds patience) const;
  /// Blocks until the data is usable, and throws what the transfer met. May be called again.
  Receipt wait();
  /// Stops the transfer at its next piece, or before its first, and returns at once. `wait()` then
  /// throws `cancelled`, unless the transfer was too near its end. Any thread may call it.
  void cancel() const;

  /// Keeps `owner` until the transfer ends. It is released on the caller's thread, never a
  /// worker's.
  void keep_alive(std::shared_ptr<const void> owner) { owners_.push_back(std::move(owner)); }

  /// For Sluice's own use. `wait()` returns what `conclusion` makes of this process's own outcome.
  using Conclusion = std::function<Receipt(const std::function<Receipt()>&)>;
  void conclude_by(Conclusion conclusion) { conclusion_ = std::move(conclusion); }

 private:
  friend Receipt wait_all(std::span<Request> requests);
  void await_end() const;
  void drain() noexcept;

  std::shared_ptr<detail::Job> job_;
  std::vector<std::shared_ptr<const void>> owners_;
  Conclusion conclusion_;
  bool waited_ = false;
};

/// Waits for all of `requests`, failed or not, then throws the first failure or returns the sum.
Receipt wait_all(std::span<Request> requests);

/// Blocks until every request of the process has ended. Their outcomes stay for `wait()`.
void drain_requests();

}  // namespace sluice
