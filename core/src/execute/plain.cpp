// The executor `plain`: one pread, then one blocking copy. This is the baseline that people write
// first.

#include "base/container.hpp"
#include "execute/executors.hpp"
#include "execute/packed_copies.hpp"
#include "memory/copy_stream.hpp"

namespace sluice::detail {
namespace {

void move_through(const Execution& execution, Extent piece, std::byte* buffer) {
  const Direction direction = execution.transfer.direction;
  const auto move_stored = [&] {
    execution.segments().for_each_range(piece, [&](std::uint64_t position, Extent range) {
      execution.move_blocking(
          {direction, buffer + (position - piece.offset), range.size, range.offset});
    });
  };
  CopyStream stream(execution.device);
  if (direction == Direction::read) move_stored();
  PackedCopies(execution.device)
      .copy(direction, execution.segments(), piece, buffer, stream.enqueueing());
  stream.finish();
  if (direction == Direction::write) move_stored();
}

}  // namespace

Receipt run_plain(Execution& execution, const Step& step, Probe& /*probe*/) {
  if (is_host_memory(execution.transfer.space)) {
    execution.segments().for_each_run(execution.transfer.direction, step.part,
                                      [&](const Command& run) {
                                        execution.require_not_cancelled();
                                        execution.move_blocking(run);
                                      });
    return receipt_for(Route::naive, step.part.size);
  }
  const std::size_t size = std::min(step.piece, step.part.size);
  require_room_in_container(size, "the buffer of the path naive");
  FreeList<Pages>& kept = execution.storage.own->naive_buffers;
  auto buffer = kept.take();
  if (!buffer || buffer->size() < size) buffer = std::make_unique<Pages>(Pages::anonymous(size));
  for (Pieces pieces(step.part, size); const auto piece = pieces.claim();) {
    execution.require_not_cancelled();
    move_through(execution, *piece, buffer->data());
  }
  kept.put(std::move(buffer));
  return receipt_for(Route::naive, step.part.size);
}

}  // namespace sluice::detail
