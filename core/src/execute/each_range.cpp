// Ranges that a path must cut at block boundaries, each in its own way.

#include <mutex>

#include "execute/executors.hpp"

namespace sluice::detail {

Receipt run_each_range(Execution& execution, const Step& step, Probe& /*probe*/) {
  Transfer transfer = execution.transfer;
  if (step.lanes > 1) transfer.options.threads = 1;
  std::mutex mutex;
  Extent rest = step.part;
  Receipt sum;
  take_turns(execution.team(step), [&] {
    std::unique_lock lock(mutex);
    if (rest.size == 0) return false;
    const Extent part{rest.offset, transfer.segments.ranges.first(rest).size};
    rest = rest.after(part.size);
    lock.unlock();
    Execution range(execution.storage, transfer, execution.device);
    range.node = execution.node;
    range.is_cancelled = execution.is_cancelled;
    const Receipt receipt = range.move(part);
    range.settle();
    lock.lock();
    sum += receipt;
    execution.has_read_mapping |= range.has_read_mapping;
    return true;
  });
  return sum;
}

}  // namespace sluice::detail
