#include "execute/checked_move.hpp"

#include <optional>

#include "storage/cached_bytes.hpp"
#include "storage/canaries.hpp"

namespace sluice::detail {
namespace {

/// Calls `move`, which works on a range that was inside the storage a moment ago.
template <class Move>
auto move_inside(Execution& execution, const Move& move) try {
  return move();
} catch (const Error& error) {
  // If the file has shrunk meanwhile, report the same error on every path.
  if (error.kind() != ErrorKind::cancelled)
    execution.volume().require_inside(execution.transfer.direction,
                                      execution.segments().ranges.covered);
  throw;
}

Receipt move_all(Execution& execution) {
  return move_inside(execution, [&] {
    if (kind_of(execution.transfer.space) == MemoryKind::managed) execution.prefetch();
    return execution.move(execution.segments().whole());
  });
}

Receipt checked_write(Execution& execution) {
  Volume& volume = execution.volume();
  const Ranges& ranges = execution.segments().ranges;
  if (!execution.context.guards_files) volume.require_inside(Direction::write, ranges.covered);
  if (execution.segments().size == 0) return {};
  // Only the last range matters here, because of the gap that it may leave before its start.
  const Extent last =
      ranges.list.empty()
          ? ranges.covered
          : ranges.covered.after(ranges.list.end()[-2].start - ranges.covered.offset);
  volume.before_write(last);
  const Receipt receipt = move_all(execution);
  volume.after_write(last);
  return receipt;
}

/// Whether the canaries, which were created before the read began, show that the read is valid.
bool validate_read(Execution& read, const Canaries& canaries) {
  read.settle();
  read.segments().for_each_range(read.segments().whole(), [&](std::uint64_t position,
                                                              Extent range) {
    if (canaries.watches(range)) return;
    read.segments().for_each_run(Direction::read, {position, range.size}, [&](const Command& run) {
      canaries.fix_false_zeros(run, read.copier());
    });
  });
  // Check the canaries last, so that they also cover the rereads that have just confirmed zeros.
  return canaries.truncated_file() == nullptr;
}

/// A read is valid if its files have not changed at all during the read, or if canaries show that
/// no file was truncated. Otherwise the read is repeated.
Receipt checked_read(Execution& execution) {
  Volume& volume = execution.volume();
  const std::uint64_t size = execution.segments().size;
  const Extent covered = execution.segments().ranges.covered;
  const File* file = volume.cached_file();
  if (execution.context.guards_files && size > 0 && covered.end() <= volume.last_seen_size()) {
    const Receipt receipt = move_all(execution);
    if (execution.has_read_mapping) file->await_truncation();
    return receipt;
  }
  // A status query is a third of the time of a small read. So a small read skips its first query,
  // and uses the result of the previous request's query.
  constexpr std::size_t largest_small_read = 64 * kib;
  const bool skips_first_stat = file != nullptr && size > 0 && size <= largest_small_read &&
                                !file->is_block_device() &&
                                covered.end() <= volume.sole_drive()->last_seen_size();
  if (!skips_first_stat) volume.require_inside(Direction::read, covered);
  if (size == 0) return {};
  const File::StatMode stat_mode =
      skips_first_stat ? File::StatMode::by_name : File::StatMode::by_descriptor;
  constexpr unsigned most_readings = 4;
  for (unsigned readings = 0; readings < most_readings; ++readings) {
    const Stamp before = last_stamp(volume, covered);
    std::optional<Canaries> canaries;
    if (readings > 0 || before.word == Stamp::too_recent)
      canaries.emplace(volume, covered, Canaries::Kind::shared);
    const Receipt receipt = move_all(execution);
    const Stamp after = stamp_after_read(volume, covered, stat_mode, execution.has_read_mapping);
    // Linux does not start a truncation while a direct read is in progress.
    if (before.is_unchanged_at(after) || receipt.uncached_bytes() == size) return receipt;
    if (canaries) wait_unless_concurrent(execution.transfer.space, execution.device);
    if (canaries && move_inside(execution, [&] { return validate_read(execution, *canaries); }))
      return receipt;
  }
  fail_changing(volume);
}

}  // namespace

Receipt checked_move(Execution& execution) {
  const auto move = [&] {
    return execution.transfer.reads() ? checked_read(execution) : checked_write(execution);
  };
  if (!lacks_concurrent_access(execution.transfer.space, execution.device)) return move();
  wait_for(execution.device);
  const Receipt receipt = move();
  execution.settle();
  wait_for(execution.device);
  return receipt;
}

}  // namespace sluice::detail
