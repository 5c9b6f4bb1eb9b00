#pragma once

#include <atomic>
#include <optional>

#include "base/fail.hpp"
#include "trace/trace_events.hpp"

namespace sluice::detail {

/// The settings that a request passes down to each of its transfers.
struct RequestContext {
  void require_not_cancelled() const {
    if (is_cancelled != nullptr && is_cancelled->load(std::memory_order_relaxed))
      throw cancellation();
  }

  /// The cancellation flag, or null if the request cannot be cancelled.
  const std::atomic<bool>* is_cancelled = nullptr;
  /// The NUMA node for the request's threads. By default, each transfer uses its own device's node.
  std::optional<int> node{};
  /// Whether one of the program's streams waits for the request.
  bool is_awaited_by_stream = false;
  /// Whether the trace has one event for the whole request, and none for its transfers.
  bool is_traced_whole = false;
  /// Whether the request itself guards against changes to its files, so that its transfers need not
  /// query the sizes. On a parallel file system, each such query goes to the servers.
  bool guards_files = false;
  /// The call to which a trace attributes the transfers. Null for a blocking call.
  const TracedCall* traced_call = nullptr;
};

}  // namespace sluice::detail
