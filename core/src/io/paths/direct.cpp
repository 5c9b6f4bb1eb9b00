// `direct`: the drive reads or writes the caller's memory itself.

#include <algorithm>

#include "base/fail.hpp"
#include "base/workers.hpp"
#include "io/paths/paths.hpp"
#include "io/paths/staged.hpp"
#include "io/paths/uncached.hpp"
#include "memory/pinned_pool.hpp"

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

void move_prepared(const Transfer& transfer, const QueuePlan& plan, PreparedBuffer* prepared) {
  if (transfer.whole.size <= plan.piece)
    return transfer.target().run_queued(transfer.whole, prepared);
  Pieces pieces(transfer.whole.size, plan.piece);
  const auto depth = static_cast<unsigned>(std::min<std::size_t>(plan.depth, pieces.count()));
  run_lanes(pieces, plan.lanes, transfer.device.numa_node(), [&](unsigned) {
    const auto queue = transfer.target().open_queue(depth, prepared);
    keep_queue_full(transfer, pieces, *queue, depth);
  });
}

/// Mapping pins the caller's memory, so it is done a window at a time, under the cap.
void map_and_move(const Transfer& transfer, const QueuePlan& plan) {
  const PinAllowance allowance(std::min(transfer.whole.size, 128 * mib));
  Pieces windows(transfer.whole.size, allowance.size());
  while (const auto window = windows.claim()) {
    const Transfer part = transfer.part(*window);
    const auto mapped =
        transfer.target().prepare({part.whole.memory, part.whole.size, part.space},
                                  part.reads() ? Access::read_write : Access::read_only);
    move_prepared(part, plan, mapped.get());
  }
}

Receipt move_blocks_in_place(const Transfer& transfer, Alignment alignment) {
  const QueuePlan plan(transfer, alignment);
  const QueueTraits& traits = transfer.target().traits();
  if (const auto held = transfer.held_buffer()) {
    move_prepared(transfer, plan, held->prepared.get());
  } else if (traits.needs_mapping) {
    map_and_move(transfer, plan);
  } else {
    move_prepared(transfer, plan, nullptr);
  }
  return queued_receipt(transfer, traits.in_place);
}

}  // namespace

void require_direct(const Transfer& transfer) {
  if (!is_host_memory(transfer.space)) {
    fail(ErrorKind::unavailable, "{} reaches host and pinned memory only",
         transfer.storage.file != nullptr ? "O_DIRECT" : "this controller's transport");
  }
  require_uncached(transfer);
}

Receipt run_direct(const Transfer& transfer) {
  // A small, aligned request is one command. Planning it would cost as much as serving it.
  const Command& whole = transfer.whole;
  Target& target = transfer.target();
  if (whole.size <= transfer.piece_or(default_queue_piece) &&
      target.queue_alignment(whole.direction).admits(whole)) {
    const auto held = transfer.held_buffer();
    if (held || !target.traits().needs_mapping) {
      target.run_queued(whole, held ? held->prepared.get() : nullptr);
      return queued_receipt(transfer, target.traits().in_place);
    }
  }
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
    if (edge.size == 0) continue;
    transfer.target().move(transfer.command(edge));
    receipt.add(transfer.target().traits().staged, edge.size);
    receipt.add_bounced(edge.size);
  }
  return receipt;
}

}  // namespace sluice::detail
