#pragma once

#include <memory>
#include <vector>

#include <sluice/options.hpp>
#include <sluice/receipt.hpp>
#include <sluice/space.hpp>

#include "pipeline/stored_matrix.hpp"

namespace sluice::bench {

/// The power iteration on a matrix that is streamed through a `TileRing`. Each call blocks.
class PowerIteration {
 public:
  virtual ~PowerIteration() = default;

  /// Each tile's product is computed `repeats` times.
  virtual Receipt solve(const Storage& storage, const Options& options, unsigned repeats) = 0;
  /// The results of the last solve. The digests are ordered by iteration, and then by tile.
  [[nodiscard]] virtual Solution solution() const = 0;
  [[nodiscard]] virtual std::vector<std::uint64_t> digests() const = 0;
  /// Overwrites the solution and the digests, so that a solve that did nothing fails its check.
  virtual void poison() = 0;

  /// Runs the reads of one iteration, with no kernels.
  virtual void only_read(const Storage& storage, const Options& options) = 0;
  /// Reads the first block, runs all kernels of one iteration on it, and returns the seconds that
  /// the kernels took.
  virtual double only_compute(const Storage& storage, unsigned repeats) = 0;
};

/// Throws `unavailable` in a build without Kokkos Kernels.
[[nodiscard]] std::unique_ptr<PowerIteration> make_power_iteration(const StoredMatrix& matrix,
                                                                   Space space, unsigned tiles);

}  // namespace sluice::bench
