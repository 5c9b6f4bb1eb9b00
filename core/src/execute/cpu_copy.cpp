// Between the page cache and host memory, nothing beats plain copies side by side.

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
    // As a thread, so that other requests bring no helper for this CPU.
    share_turns({1, execution.node, step.part.size}, [&] {
      move(step.part);
      return false;
    });
  } else {
    move(step.part);
  }
  // A controller's blocking moves pass through a buffer of its own.
  if (step.is_bounced || !execution.volume().traits().is_file ||
      transfer.purpose == Purpose::through_buffer) {
    return execution.receipt(step.part, IoMode::blocking);
  }
  return receipt_for(step.is_from_mapping() ? Route::mapped : Route::naive, step.part.size);
}

}  // namespace sluice::detail
