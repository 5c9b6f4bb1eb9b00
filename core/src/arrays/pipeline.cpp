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
  return sample_cache_residency(
             sample.storage->volume, sample.wanted_bytes(), [&](std::uint64_t position) {
               if (const ChunkTable* table = sample.table.get())
                 return table->all[position / divide_up(sample.wanted_bytes(), table->all.size())]
                     .offset;
               const Index within =
                   index_at(sample.wanted.extents, position / sample.element_bytes());
               return sample.offset_of(sample.wanted.start) + sample.offset_of(within) -
                      sample.stored.offset;
             }) == CacheResidency::cold;
}

}  // namespace

Receipt Pipeline::run(const RequestContext& context) {
  return for_each_group(context, [](auto group, const BatchTransfer::Settings& settings) {
    if (!is_host_memory(settings.space)) {
      if (const auto receipt = run_on_device(group, settings)) return *receipt;
    }
    return with_cpu_access(group, [&] { return run_on_cpu(group, settings); });
  });
}

Receipt Pipeline::for_each_group(const RequestContext& context, const RunGroup& run_group) {
  // Groups are numbered in order of first appearance, since an order by address would vary from run
  // to run.
  std::vector<std::pair<Device, StorageForm>> groups;
  std::vector<std::vector<BoxPlan*>> members;
  for (BoxPlan& plan : plans) {
    const std::pair key(copier_for(plan.memory.space, plan.memory.device), plan.form);
    const auto number = static_cast<std::size_t>(std::ranges::find(groups, key) - groups.begin());
    if (number == groups.size()) {
      groups.push_back(key);
      members.emplace_back();
    }
    members[number].push_back(&plan);
  }
  Receipt receipt;
  for (std::vector<BoxPlan*>& group : members) {
    std::ranges::stable_sort(group, {}, [](const BoxPlan* plan) {
      return std::tuple(plan->storage, plan->stored.offset, plan->wanted.start);
    });
    const StridedMemory& memory = group.front()->memory;
    std::uint64_t bytes = 0;
    for (const BoxPlan* plan : group) bytes += plan->wanted_bytes();
    BatchTransfer::Settings settings{
        direction_,
        options_,
        memory.space,
        bytes,
        reaches_drive(direction_, options_, *group[group.size() / 2], bytes),
        context};
    if (!context.node) settings.context.node = memory.device.numa_node();
    receipt += run_group(group, settings);
  }
  return receipt;
}

Receipt with_cpu_access(std::span<BoxPlan* const> plans, const std::function<Receipt()>& work) {
  const bool must_be_idle = std::ranges::any_of(plans, [](const BoxPlan* plan) {
    return lacks_concurrent_access(plan->memory.space, plan->memory.device);
  });
  if (must_be_idle) wait_for(plans.front()->memory.device);
  const Receipt receipt = work();
  if (must_be_idle) wait_for(plans.front()->memory.device);
  return receipt;
}

Receipt share_batches(Batcher& batcher, Parallelism parallelism,
                      const std::function<Receipt()>& work) {
  parallelism.threads =
      static_cast<unsigned>(std::min<std::uint64_t>(parallelism.threads, batcher.count()));
  std::mutex mutex;
  Receipt sum;
  parallel_while(parallelism, [&] {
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
