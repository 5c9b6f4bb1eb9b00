#pragma once

// Releasing a View or fencing after Kokkos::finalize aborts the program. Sluice therefore releases
// its Kokkos objects in a finalize hook, even if the request or the reader that owns them lives on.

#include <Kokkos_Core.hpp>
#include <memory>
#include <optional>
#include <utility>

#include <sluice/finalizable.hpp>

namespace sluice::detail {

/// Holds a `Value` until its last owner is destroyed or Kokkos is finalized, whichever comes first.
template <class Value>
class UntilFinalize : public Finalizable {
 public:
  template <class... Arguments>
  static std::shared_ptr<UntilFinalize> make(Arguments&&... arguments) {
    auto held = std::make_shared<UntilFinalize>();
    held->value.emplace(std::forward<Arguments>(arguments)...);
    if (enlist(held)) Kokkos::push_finalize_hook(end_all);
    return held;
  }

  void end() override { value.reset(); }

  std::optional<Value> value;
};

}  // namespace sluice::detail
