#pragma once

#include <memory>

#include <sluice/space.hpp>

namespace sluice::bench {

/// A solver's loop that is bound by arithmetic. It needs a running Kokkos.
class BusyLoop {
 public:
  virtual ~BusyLoop() = default;

  /// Launches one kernel, of about a millisecond on a GPU, and waits for it.
  virtual void step() = 0;
  /// Throws unless every step so far has done its work.
  virtual void check() = 0;
};

/// It runs where the kernels of a program with Views in `space` would.
[[nodiscard]] std::unique_ptr<BusyLoop> make_busy_loop(Space space);

}  // namespace sluice::bench
