#pragma once

#include "execute/execution.hpp"
#include "execute/traced_request.hpp"

namespace sluice::detail {

/// One transfer of a request that consists of several. This class is the only way to start such a
/// transfer, so each follows the `RequestContext` for cancellation, tracing and blocking. After its
/// destruction, nothing accesses the transfer's memory any more.
class SubTransfer {
 public:
  SubTransfer(StorageState& storage, const Transfer& transfer, Device device,
              const RequestContext& context);

  /// Moves the whole transfer, and checks that the file has not changed meanwhile. Copies out of
  /// the staging ring may still be in flight afterwards.
  Receipt start();
  [[nodiscard]] bool has_settled() { return execution_.has_settled(); }
  void settle();

  /// Moves and settles one part of `parent`, on `threads` threads. The parent checks the file.
  static Receipt run_part(Execution& parent, Extent part, unsigned threads);

 private:
  /// Declared first, so that the trace event ends after the last access to the memory.
  std::unique_ptr<TracedRequest> trace_;
  Execution execution_;
};

}  // namespace sluice::detail
