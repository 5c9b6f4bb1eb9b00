#include "arrays/pipeline.hpp"

#include "plan/thresholds.hpp"
#include "storage/cached_bytes.hpp"

namespace sluice::detail {
namespace {

bool reaches_drive(Direction direction, const Options& options, const BoxPlan& sample,
                   std::uint64_t request_bytes) {
  if (sample.storage == nullptr) return false;
  if (direction == Direction::write || options.path == Path::direct ||
      options.page_cache == PageCache::bypass)
    return true;
  if (options.page_cache == PageCache::use || request_bytes < thresholds::smallest_worth_bypassing)
    return false;
  return sample_warmth(sample.storage->volume, sample.wanted_bytes(), [&](std::uint64_t position) {
           const Index within = index_at(sample.wanted.extents, position / sample.element_bytes());
           return sample.offset_of(sample.wanted.start) + sample.offset_of(within) -
                  sample.stored.offset;
         }) == Warmth::cold;
}

}  // namespace

Receipt Pipeline::run(const RequestContext& context) {
  const auto group_of = [](const BoxPlan* plan) {
    const Device copier = copier_for(plan->memory.space, plan->memory.device);
    return std::tuple(copier.runtime, copier.index, plan->is_decoded());
  };
  std::vector<BoxPlan*> all;
  for (BoxPlan& plan : plans) all.push_back(&plan);
  std::ranges::sort(all, {}, [&](const BoxPlan* plan) {
    return std::tuple(group_of(plan), plan->storage, plan->stored.offset, plan->wanted.start);
  });
  Receipt receipt;
  for (auto next = all.begin(); next != all.end();) {
    const auto end = std::ranges::upper_bound(next, all.end(), group_of(*next), {}, group_of);
    receipt += run_group({std::exchange(next, end), end}, context);
  }
  return receipt;
}

Receipt Pipeline::run_group(std::span<BoxPlan* const> group, RequestContext context) const {
  const StridedMemory& memory = group.front()->memory;
  std::uint64_t bytes = 0;
  for (const BoxPlan* plan : group) bytes += plan->wanted_bytes();
  if (!context.node) context.node = memory.device.numa_node();
  const BatchTransfer::Settings settings{
      direction_,
      options_,
      memory.space,
      bytes,
      reaches_drive(direction_, options_, *group[group.size() / 2], bytes),
      context};
  if (is_host_memory(memory.space)) return run_on_cpu(group, settings);
  if (const auto receipt = run_on_device(group, settings)) return *receipt;
  const bool must_be_idle = std::ranges::any_of(group, [](const BoxPlan* plan) {
    return lacks_concurrent_access(plan->memory.space, plan->memory.device);
  });
  if (must_be_idle) wait_for(memory.device);
  const Receipt receipt = run_on_cpu(group, settings);
  if (must_be_idle) wait_for(memory.device);
  return receipt;
}

Receipt share_batches(Batcher& batcher, Parallelism parallelism,
                      const std::function<Receipt()>& work) {
  parallelism.threads =
      static_cast<unsigned>(std::min<std::uint64_t>(parallelism.threads, batcher.count()));
  std::mutex mutex;
  Receipt sum;
  take_turns(parallelism, [&] {
    try {
      const Receipt receipt = work();
      const std::lock_guard lock(mutex);
      sum += receipt;
      return false;
    } catch (...) {
      batcher.stop();
      throw;
    }
  });
  return sum;
}

}  // namespace sluice::detail
