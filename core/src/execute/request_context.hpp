#pragma once

#include <atomic>
#include <optional>

#include "base/fail.hpp"
#include "trace/trace_events.hpp"

namespace sluice::detail {

/// What a request hands down to every transfer that it is made of.
struct RequestContext {
  void require_not_cancelled() const {
    if (is_cancelled != nullptr && is_cancelled->load(std::memory_order_relaxed))
      throw cancellation();
  }

  /// Null if nobody can cancel it.
  const std::atomic<bool>* is_cancelled = nullptr;
  /// Where its threads run, unless that is the node of each transfer's own device.
  std::optional<int> node{};
  /// One of the program's streams waits for the request.
  bool is_awaited_by_stream = false;
  /// The trace has one event for all of the request, and so none for its transfers.
  bool is_traced_whole = false;
  /// The request sees to it that its files do not change, so its transfers need not ask for their
  /// sizes. On a parallel file system each such question goes to the servers.
  bool guards_files = false;
  /// The call that a trace credits its transfers to. Null for a blocking one.
  const TracedCall* traced_call = nullptr;
};

}  // namespace sluice::detail
