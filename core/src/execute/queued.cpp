// The executor `queued`: the drive reads or writes the caller's memory directly.

#include "base/process.hpp"
#include "execute/executors.hpp"
#include "execute/segment_queue.hpp"
#include "memory/pinned_pool.hpp"

namespace sluice::detail {
namespace {

void keep_queue_full(const Execution& execution, Pieces& pieces, SegmentQueue& queue,
                     unsigned depth) {
  const auto start_next = [&](unsigned slot) {
    const auto piece = pieces.claim();
    if (!piece) return false;
    execution.require_not_cancelled();
    queue.push(slot, *piece);
    return true;
  };
  unsigned in_flight = 0;
  while (in_flight < depth && start_next(in_flight)) ++in_flight;
  while (in_flight > 0) {
    if (!start_next(queue.wait())) --in_flight;
  }
}

void check_peers(const Execution& execution, Extent part, PreparedBuffer& prepared) {
  while (part.size > 0) {
    const Command run = execution.segments().first_run(execution.transfer.direction, part);
    execution.volume().check_peer(run, prepared, execution.device);
    if (execution.volume().traits().width == 1) return;
    part = part.after(run.size);
  }
}

Receipt move_prepared(const Execution& execution, const Step& step, PreparedBuffer* prepared) {
  if (prepared != nullptr && prepared->is_in_device()) check_peers(execution, step.part, *prepared);
  Command first = execution.segments().first_run(execution.transfer.direction, step.part);
  first.wait = execution.queue_wait();
  if (first.size == step.part.size && first.size <= step.piece) {
    execution.volume().run_queued(first, prepared);
  } else {
    Pieces pieces(step.part, step.piece);
    const auto depth = static_cast<unsigned>(std::min<std::size_t>(step.depth, pieces.count()));
    run_threads(pieces, execution.parallelism(step), [&](unsigned) {
      SegmentQueue queue(execution, step, depth, prepared);
      keep_queue_full(execution, pieces, queue, depth);
    });
  }
  return execution.receipt(step.part, IoMode::queued_in_place, prepared);
}

/// Maps and moves one window at a time. Mapping pins host memory, which is limited, or takes space
/// in a GPU's BAR, which may be as small as 256 MiB.
Receipt map_and_move(const Execution& execution, const Step& step) {
  const Transfer& transfer = execution.transfer;
  std::size_t window_size = std::min(step.part.size, 128 * mib);
  std::optional<PinnedReservation> reservation;
  if (is_host_memory(transfer.space) && transfer.purpose == Purpose::ordinary)
    window_size = reservation.emplace(window_size).size();
  Receipt receipt;
  transfer.segments.for_each_place(step.part, [&](Extent place, std::byte* memory) {
    for (Pieces windows(place, window_size); const auto window = windows.claim();) {
      const auto mapped = execution.volume().prepare(
          {memory + (window->offset - place.offset), window->size, transfer.space},
          transfer.reads() ? Access::read_write : Access::read_only);
      Step in_window = step;
      in_window.part = *window;
      receipt += move_prepared(execution, in_window, mapped.get());
    }
  });
  return receipt;
}

/// Before Linux 6.5, a fork can make the pages of a direct read copy-on-write. If the program then
/// stores to its own bytes in the first or last page of a place, it gets a copy of the page that
/// lacks the data being read. So those pages are read again.
void read_shared_pages_again(const Execution& execution, Extent part) {
  execution.segments().for_each_place(part, [&](Extent place, std::byte*) {
    const std::size_t size = std::min(place.size, page_size());
    for (const std::uint64_t start : {place.offset, place.end() - size}) {
      execution.segments().for_each_run(Direction::read, {start, size},
                                        [&](const Command& run) { execution.move_blocking(run); });
    }
  });
}

}  // namespace

Receipt run_queued(Execution& execution, const Step& step, Probe& probe) {
  const ForkWatch forks;
  const BufferRegistration* held = probe.registered_buffer();
  const Receipt receipt =
      held == nullptr && execution.volume().traits().needs_mapping
          ? map_and_move(execution, step)
          : move_prepared(execution, step, held != nullptr ? held->prepared.get() : nullptr);
  if (forks.has_seen_fork() && execution.transfer.reads() &&
      is_host_memory(execution.transfer.space)) {
    read_shared_pages_again(execution, step.part);
  }
  return receipt;
}

}  // namespace sluice::detail
