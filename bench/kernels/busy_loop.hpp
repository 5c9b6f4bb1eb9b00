#pragma once

#include <memory>

#include <sluice/space.hpp>

namespace sluice::bench {

/// A compute-bound loop that imitates a solver. Kokkos must be initialized.
class BusyLoop {
 public:
  virtual ~BusyLoop() = default;

  /// Launches one kernel, of about a millisecond on a GPU, and waits for it.
  virtual void step() = 0;
  /// Throws unless every step so far has done its work.
  virtual void check() = 0;
};

/// The loop runs in the execution space that a program with Views in `space` would use.
[[nodiscard]] std::unique_ptr<BusyLoop> make_busy_loop(Space space);

}  // namespace sluice::bench
