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

/// A handle to an asynchronous transfer. It can be moved, but not copied.
///
/// Call wait() to get the result. Destroying a request, or assigning to it, also waits, and prints
/// a failure that wait() has not thrown to standard error.
///
/// A request keeps its Storage or StoredArray alive, and also its View or Buffer. The caller must
/// keep any other memory alive until the transfer has ended, including the Views that segments
/// point into. Requests are not ordered among themselves. `Kokkos::finalize` waits for the requests
/// that hold Views, and a Request object may outlive it.
///
/// Use a request from one thread at a time, except for cancel(). In a forked child a request never
/// waits: a transfer that had not ended at the fork counts as failed there, and continues in the
/// parent.
class [[nodiscard]] Request {
 public:
  /// Constructs a finished request that has moved no bytes.
  Request() = default;
  /// @private For Sluice's own use.
  explicit Request(std::shared_ptr<detail::Job> job) : job_(std::move(job)) {}
  /// Takes over the transfer of `other`, which becomes a finished, empty request.
  Request(Request&& other) noexcept = default;
  /// Waits for this request's transfer as the destructor does, then takes over the transfer of
  /// `other`.
  /// @param other The object to move from.
  Request& operator=(Request&& other) noexcept;
  /// Waits for the transfer. A failure that wait() has not thrown is printed to standard error.
  ~Request();

  /// Returns whether the transfer has ended, successfully or not. It does not wait for the
  /// transfer. If the process could not start any thread, the transfer runs inside this call.
  [[nodiscard]] bool test() const;

  /// Blocks until the transfer has ended or a timeout has passed.
  /// @param timeout The timeout.
  /// @return Whether the transfer has ended, successfully or not.
  [[nodiscard]] bool test_for(std::chrono::nanoseconds timeout) const;

  /// Blocks until the transfer has ended. The host and any kernel can then use the memory.
  ///
  /// A further call returns the same receipt, or throws the same error. For a `commit_async` on
  /// several ranks, wait() is collective.
  /// @return The number of bytes moved, per route.
  /// @throws sluice::Error The failure of the transfer. The kind is `cancelled` if cancel() stopped
  ///   the transfer, and `unavailable` in a child that was forked during the transfer.
  Receipt wait();

  /// Asks the transfer to stop before its next piece, and returns at once. Any thread may call it.
  ///
  /// wait() then throws `cancelled`, unless the transfer was too close to its end to be stopped. A
  /// cancelled write counts as a failed write for `Storage::commit()`.
  void cancel() const;

  /// Keeps an object alive until wait() is called or the request is destroyed, and so at least
  /// until the transfer has ended.
  /// @param owner Typically the owner of the transfer's memory. It is released on the thread that
  ///   waits, never on one of Sluice's threads.
  void keep_alive(std::shared_ptr<const void> owner) { owners_.push_back(std::move(owner)); }

  /// @private Turns this rank's outcome into the outcome that all ranks agree on.
  using Conclusion = std::function<Receipt(const std::function<Receipt()>&)>;
  /// @private Makes `wait()` pass its outcome through `conclusion`.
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

/// Blocks until all of the given requests have ended, even if some of them fail.
/// @param requests The requests to wait for.
/// @return The sum of their receipts.
/// @throws sluice::Error The failure of the first request in `requests` that has failed.
Receipt wait_all(std::span<Request> requests);

/// Blocks until every request of the process has ended. Each request keeps its receipt or its
/// failure for `Request::wait()`.
void drain_requests();

}  // namespace sluice
