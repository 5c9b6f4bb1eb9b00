// The executor `device_copy`: the GPU's copy engine reads from a pinned mapping of the file.

#include <list>

#include "execute/cached_source.hpp"
#include "execute/executors.hpp"
#include "execute/packed_copies.hpp"
#include "memory/copy_stream.hpp"
#include "memory/pinned_pool.hpp"

namespace sluice::detail {
namespace {

constexpr std::size_t windows_pinned_together = 6;
/// An enqueued copy cannot be cancelled, so a cancellable request is split into copies of this
/// size.
constexpr std::size_t largest_cancellable_copy = 256 * mib;

void copy_from_registered(const Execution& execution, const Step& step, const FileMapping& held) {
  const Segments& segments = execution.segments();
  const auto require_intact = [&](Extent part) {
    segments.for_each_range(part, [&](std::uint64_t, Extent range) {
      if (!held.is_pinning_intact(range)) fail_lost_pages(execution, step);
    });
  };
  if (held.pinning->was_reset()) fail_lost_pages(execution, step);
  if (held.stale_pin_detector->has_ever_failed()) require_intact(step.part);
  CopyStream stream(execution.device);
  PackedCopies copies(execution.device);
  const std::size_t most =
      execution.context.is_cancelled != nullptr ? largest_cancellable_copy : step.part.size;
  for (Pieces pieces(step.part, most); const auto piece = pieces.claim();) {
    execution.require_not_cancelled();
    segments.for_each_range(*piece, [&](std::uint64_t position, Extent range) {
      copies.add(Direction::read, segments, {position, range.size}, held.at(range.offset),
                 stream.enqueueing());
    });
    copies.flush(stream.enqueueing());
    let_next_task_start();
    // The check is faster than the PCIe copy, so running it during the copy costs nothing.
    require_intact(*piece);
    stream.finish();
  }
  if (!held.is_intact(segments.covered(step.part))) fail_lost_pages(execution, step);
}

// Each window is pinned while the previous window is copied. Unpinning waits for the device and
// cannot overlap with copies, so it is deferred until the reserved pinned memory is used up.
void pin_and_copy(const Execution& execution, const Step& step) {
  const Segments& segments = execution.segments();
  const PinnedReservation reservation(std::min<std::size_t>(step.piece * windows_pinned_together,
                                                            step.part.size + 2 * page_size()));
  const std::size_t window = std::min(step.piece, reservation.size());
  std::list<FileMapping> pinned;
  std::size_t pinned_bytes = 0;
  CopyStream stream(execution.device);
  PackedCopies copies(execution.device);
  for (Extent rest = step.part; rest.size > 0;) {
    execution.require_not_cancelled();
    Extent range = segments.ranges.first(rest);
    // A window that starts at a multiple of its size contains whole huge pages of the page cache.
    range.size = std::min(range.size, window - range.offset % window);
    const std::size_t bytes =
        round_up(range.end(), page_size()) - round_down(range.offset, page_size());
    if ((pinned_bytes += bytes) > reservation.size()) {
      stream.finish();
      pinned.clear();
      pinned_bytes = bytes;
    }
    const FileMapping& held = pinned.emplace_back(execution.volume(), range, execution.device,
                                                  FileMapping::Lifetime::one_request);
    if (!held.is_intact(range)) fail_lost_pages(execution, step);
    copies.copy(Direction::read, segments, {rest.offset, range.size}, held.pages.data(),
                stream.enqueueing());
    rest = rest.after(range.size);
  }
  stream.finish();
}

}  // namespace

Receipt run_device_copy(Execution& execution, const Step& step, Probe& probe) {
  step.access == AccessMethod::registered_mapping
      ? copy_from_registered(execution, step, probe.mapping())
      : pin_and_copy(execution, step);
  return receipt_for(Route::mapped, step.part.size);
}

}  // namespace sluice::detail
