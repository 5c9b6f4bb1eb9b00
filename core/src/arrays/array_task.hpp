#pragma once

#include <optional>

#include "schedule/task.hpp"

namespace sluice::detail {

/// A task that consists of many transfers. The trace attributes all of them to the one API call
/// that started the task.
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
