// The executor `cpu_copy`: parallel copies between the page cache and host memory, which is the
// fastest method there.

#include "execute/cached_source.hpp"
#include "execute/executors.hpp"
#include "plan/thresholds.hpp"

namespace sluice::detail {

Receipt run_cpu_copy(Execution& execution, const Step& step, Probe& probe) {
  const Transfer& transfer = execution.transfer;
  CachedSource source(execution, step, probe);
  const auto move = [&](Extent piece) {
    execution.require_not_cancelled();
    if (transfer.reads()) {
      transfer.segments.for_each_place(
          piece, [&](Extent place, std::byte* memory) { source.read(place, memory); });
    } else {
      transfer.segments.for_each_run(Direction::write, piece,
                                     [&](const Command& run) { execution.move_blocking(run); });
    }
  };
  if (step.part.size > step.piece) {
    Pieces pieces(step.part, step.piece);
    for_each_piece(pieces, execution.parallelism(step), move);
  } else if (step.part.size > thresholds::smallest_copy_piece) {
    // Run through the pool, which then counts this thread, and starts no helper on its CPU.
    run_on_pool({1, execution.node, step.part.size}, [&] {
      move(step.part);
      return false;
    });
  } else {
    move(step.part);
  }
  // An NVMe controller's blocking moves pass through its bounce buffer, so they count as staged.
  if (step.is_bounced || !execution.volume().traits().is_file ||
      transfer.purpose == Purpose::through_buffer) {
    return execution.receipt(step.part, IoMode::blocking);
  }
  return receipt_for(step.is_from_mapping() ? Route::mapped : Route::naive, step.part.size);
}

}  // namespace sluice::detail
