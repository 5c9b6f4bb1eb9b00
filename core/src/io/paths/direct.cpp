// `direct`: the drive reads or writes the caller's memory itself.

#include <algorithm>

#include "base/fail.hpp"
#include "base/workers.hpp"
#include "io/paths/paths.hpp"
#include "io/paths/staged.hpp"
#include "io/paths/uncached.hpp"

namespace sluice::detail {
namespace {

void keep_queue_full(const Transfer& transfer, Pieces& pieces, IoQueue& queue, unsigned depth) {
  const auto start_next = [&](unsigned slot) {
    const auto piece = pieces.claim();
    if (piece) queue.push(slot, transfer.command(*piece));
    return piece.has_value();
  };
  unsigned in_flight = 0;
  while (in_flight < depth && start_next(in_flight)) ++in_flight;
  while (in_flight > 0) {
    if (!start_next(queue.wait())) --in_flight;
  }
}

Receipt move_blocks_in_place(const Transfer& transfer, Alignment alignment) {
  Pieces pieces(transfer.whole.size, round_up(transfer.piece_or(default_queue_piece),
                                              std::max(alignment.block, alignment.memory)));
  const auto depth = static_cast<unsigned>(
      std::min<std::size_t>(transfer.depth_or(default_queue_depth), pieces.count()));
  const auto held = transfer.held_buffer();
  run_lanes(pieces, transfer.lanes_or(1), transfer.device.numa_node(), [&](unsigned) {
    const auto queue = transfer.target().open_queue(depth, held ? held->prepared.get() : nullptr);
    keep_queue_full(transfer, pieces, *queue, depth);
  });
  Receipt receipt = receipt_for(Route::o_direct, transfer.whole.size);
  receipt.add_uncached(transfer.whole.size);
  return receipt;
}

}  // namespace

void require_direct(const Transfer& transfer) {
  if (!is_host_memory(transfer.space)) {
    fail(ErrorKind::unavailable, "O_DIRECT reaches host and pinned memory only");
  }
  require_uncached(transfer);
}

Receipt run_direct(const Transfer& transfer) {
  const BlockSplit split(transfer);
  Receipt receipt;
  if (split.body.size > 0) {
    const Transfer body = transfer.part(split.body);
    if (address_of(body.whole.memory) % split.alignment.memory == 0) {
      receipt += move_blocks_in_place(body, split.alignment);
    } else {
      receipt += stage_blocks(body, split.alignment);
      receipt.add_bounced(body.whole.size);
    }
  }
  // Last, so that a failed body leaves the file no longer than its bytes reach.
  for (const Extent edge : split.edges) {
    transfer.target().move(transfer.command(edge));
    receipt.add(Route::staged, edge.size);
    receipt.add_bounced(edge.size);
  }
  return receipt;
}

}  // namespace sluice::detail
