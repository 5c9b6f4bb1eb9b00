#pragma once

#include <memory>

namespace sluice::detail {

/// An object that holds Kokkos resources, and must release them when Kokkos is finalized.
class Finalizable {
 public:
  virtual ~Finalizable() = default;
  /// Releases the resources.
  virtual void end() = 0;

  /// Registers `held` for `end_all`. Returns true to the first caller only, which must arrange for
  /// `end_all` to be called.
  [[nodiscard]] static bool enlist(const std::shared_ptr<Finalizable>& held);
  /// Waits for all requests, then calls `end` on every registered object that still exists.
  static void end_all();
};

}  // namespace sluice::detail
