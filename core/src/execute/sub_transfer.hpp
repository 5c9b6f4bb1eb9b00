#pragma once

#include "execute/execution.hpp"
#include "execute/traced_request.hpp"

namespace sluice::detail {

/// One transfer of a request that is made of several. This is the only way to start one, so each is
/// cancelled, traced and kept from blocking as the request's context says. Once it is destroyed,
/// nothing touches its memory any more.
class SubTransfer {
 public:
  SubTransfer(StorageState& storage, const Transfer& transfer, Device device,
              const RequestContext& context);

  /// Moves all of it, and checks that the file has not changed meanwhile. Copies out of the staging
  /// ring may still be under way afterwards.
  Receipt start();
  [[nodiscard]] bool has_settled() { return execution_.has_settled(); }
  void settle();

  /// Moves and settles one part of `parent`, on `threads` threads. The parent checks the file.
  static Receipt run_part(Execution& parent, Extent part, unsigned threads);

 private:
  /// First, so that it ends once nothing touches the memory any more.
  std::unique_ptr<TracedRequest> trace_;
  Execution execution_;
};

}  // namespace sluice::detail
