// The executor `each_range`: plans every range separately, for ranges that must each be split at
// block boundaries.

#include <mutex>

#include "execute/executors.hpp"
#include "execute/sub_transfer.hpp"

namespace sluice::detail {

Receipt run_each_range(Execution& execution, const Step& step, Probe& /*probe*/) {
  const unsigned threads = step.threads > 1 ? 1 : execution.transfer.options.threads;
  std::mutex mutex;
  Extent rest = step.part;
  Receipt sum;
  parallel_while(execution.parallelism(step), [&] {
    std::unique_lock lock(mutex);
    if (rest.size == 0) return false;
    const Extent part{rest.offset, execution.segments().ranges.first(rest).size};
    rest = rest.after(part.size);
    lock.unlock();
    const Receipt receipt = SubTransfer::run_part(execution, part, threads);
    lock.lock();
    sum += receipt;
    return true;
  });
  return sum;
}

}  // namespace sluice::detail
