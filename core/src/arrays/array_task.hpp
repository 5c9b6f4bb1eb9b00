#pragma once

#include <optional>

#include "schedule/task.hpp"
#include "trace/trace_events.hpp"

namespace sluice::detail {

/// A task of many transfers, which a trace credits to the one call behind them.
class ArrayTask : public Task {
 public:
  std::uint64_t detach(const char* call) final {
    return is_tracing() ? call_.emplace(TracedCall::detached(call)).number : 0;
  }

 protected:
  [[nodiscard]] PartsOfCall trace_as_parts() const {
    return PartsOfCall(call_ ? &*call_ : nullptr);
  }

 private:
  std::optional<TracedCall> call_;
};

}  // namespace sluice::detail
