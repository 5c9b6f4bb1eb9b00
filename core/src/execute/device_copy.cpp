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
constexpr std::size_t largest_held_copy = 256 * mib;

void copy_from_held(const Execution& execution, const Step& step, const HeldMapping& held) {
  const Segments& segments = execution.segments();
  const auto require_sound = [&](Extent part) {
    segments.for_each_range(part, [&](std::uint64_t, Extent range) {
      if (!held.is_pinned_soundly(range)) fail_lost_pages(execution, step);
    });
  };
  if (held.pinning->is_undone()) fail_lost_pages(execution, step);
  if (held.witness->is_in_doubt()) require_sound(step.part);
  CopyStream stream(execution.device);
  PackedCopies copies(execution.device);
  const std::size_t most =
      execution.context.is_cancelled != nullptr ? largest_held_copy : step.part.size;
  for (Pieces pieces(step.part, most); const auto piece = pieces.claim();) {
    execution.require_not_cancelled();
    segments.for_each_range(*piece, [&](std::uint64_t position, Extent range) {
      copies.add(Direction::read, segments, {position, range.size}, held.at(range.offset),
                 stream.enqueueing());
    });
    copies.flush(stream.enqueueing());
    let_next_task_start();
    // The check is faster than the PCIe copy, so running it during the copy costs nothing.
    require_sound(*piece);
    stream.finish();
  }
  if (!held.is_sound(segments.covered(step.part))) fail_lost_pages(execution, step);
}

// Each window is pinned while the previous window is copied. Unpinning waits for the device and
// cannot overlap with copies, so it is deferred until the reserved pinned memory is used up.
void pin_and_copy(const Execution& execution, const Step& step) {
  const Segments& segments = execution.segments();
  const PinAllowance allowance(std::min<std::size_t>(step.piece * windows_pinned_together,
                                                     step.part.size + 2 * page_size()));
  const std::size_t window = std::min(step.piece, allowance.size());
  std::list<HeldMapping> pinned;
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
    if ((pinned_bytes += bytes) > allowance.size()) {
      stream.finish();
      pinned.clear();
      pinned_bytes = bytes;
    }
    const HeldMapping& held = pinned.emplace_back(execution.volume(), range, execution.device,
                                                  HeldMapping::Life::one_request);
    if (!held.is_sound(range)) fail_lost_pages(execution, step);
    copies.copy(Direction::read, segments, {rest.offset, range.size}, held.pages.data(),
                stream.enqueueing());
    rest = rest.after(range.size);
  }
  stream.finish();
}

}  // namespace

Receipt run_device_copy(Execution& execution, const Step& step, Probe& probe) {
  step.access == AccessMethod::held_mapping ? copy_from_held(execution, step, probe.mapping())
                                            : pin_and_copy(execution, step);
  return receipt_for(Route::mapped, step.part.size);
}

}  // namespace sluice::detail
