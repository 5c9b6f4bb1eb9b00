#pragma once

#include "io/paths/paths.hpp"

// The two pipelines behind `staged`.
namespace sluice::detail {

/// A read from the page cache into a GPU: many threads fill one ring, which leaves in large copies.
void read_through_ring(const Transfer& transfer);

struct SlotPlan {
  unsigned lanes;
  /// Slots for each lane.
  unsigned depth;
  std::size_t piece;
  /// Whether to use the target's own queues, for which the transfer and `piece` are aligned.
  bool uncached;
};

/// Everything else: each lane passes pieces through slots of its own.
void move_through_slots(const Transfer& transfer, SlotPlan plan);

/// Stages through the target's blocking moves.
Receipt stage_cached(const Transfer& transfer);
/// Stages whole blocks past the page cache.
Receipt stage_blocks(const Transfer& transfer, Alignment alignment);

}  // namespace sluice::detail
