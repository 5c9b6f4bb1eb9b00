#pragma once

#include <optional>

#include "schedule/task.hpp"

namespace sluice::detail {

/// A task of many transfers, which a trace credits to the one call behind them.
template <class Base>
class ArrayTask : public Base {
 public:
  std::uint64_t detach(const char* call) final {
    return is_tracing() ? call_.emplace(TracedCall::detached(call)).number : 0;
  }
  [[nodiscard]] const TracedCall* traced_call() const final { return call_ ? &*call_ : nullptr; }

 private:
  std::optional<TracedCall> call_;
};

}  // namespace sluice::detail
