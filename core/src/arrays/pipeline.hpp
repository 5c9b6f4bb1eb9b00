#pragma once

#include <deque>

#include "arrays/batch_transfer.hpp"
#include "arrays/stage_results.hpp"
#include "codecs/device_stages.hpp"
#include "memory/scratch.hpp"

//   storage <- transfer -> stored bytes, a batch at a time <- stages -> Views
//
// The stages run where the View is: as GPU kernels if possible, and otherwise on CPU threads.
namespace sluice::detail {

class Pipeline {
 public:
  Pipeline(Direction direction, const Options& options)
      : direction_(direction), options_(options) {}

  /// Runs all plans. Whether it returns or throws, nothing accesses the boxes' memory afterwards.
  Receipt run(const RequestContext& context);
  /// `for_each_group` groups the plans by device and `StorageForm`, sorts each group by file
  /// offset, and calls `run_group` with it.
  using RunGroup =
      std::function<Receipt(std::span<BoxPlan* const>, const BatchTransfer::Settings&)>;
  Receipt for_each_group(const RequestContext& context, const RunGroup& run_group);

  std::deque<BoxPlan> plans;

 private:
  Direction direction_;
  Options options_;
};

/// Runs `work`, which accesses the Views from the CPU. On a GPU without concurrent managed access,
/// the CPU cannot touch managed memory while any kernel runs, so this waits for the device before
/// and after.
Receipt with_cpu_access(std::span<BoxPlan* const> plans, const std::function<Receipt()>& work);

/// Prefetches managed Views to their device. A kernel accesses resident pages at full speed, but
/// faults on the others one by one.
void prefetch_managed(std::span<BoxPlan* const> plans);

/// Borrows scratch memory. If another batch is about to free some, waits for it and calls
/// `meanwhile` repeatedly. Returns null if no memory is available or about to be freed.
[[nodiscard]] std::unique_ptr<Scratch> await_scratch(Device device, std::size_t size,
                                                     const RequestContext& context,
                                                     const std::function<void()>& meanwhile);

/// The kernels for these boxes, whose Views are on the current device. Returns nullopt if kernels
/// cannot process the boxes.
[[nodiscard]] std::optional<DeviceStages> kernels_for(std::span<BoxPlan* const> plans,
                                                      const Batcher::Limits& limits);

/// Enqueues a batch's stages. `scratch` is the batch's buffer, and also receives its results.
void launch_stages(const DeviceStages& stages, Direction direction, const Batch& batch,
                   std::byte* scratch, StreamHandle stream);

// The two ways to run a group of boxes whose Views are on one device.

Receipt run_on_cpu(std::span<BoxPlan* const> plans, BatchTransfer::Settings settings);
/// Returns nullopt if the kernels or their scratch memory are unavailable, or if a side index is
/// damaged.
[[nodiscard]] std::optional<Receipt> run_on_device(std::span<BoxPlan* const> plans,
                                                   BatchTransfer::Settings settings);

/// Runs `work` on up to `parallelism.threads` threads, and returns the sum of their receipts.
/// `work` takes batches until none is left.
Receipt share_batches(Batcher& batcher, Parallelism parallelism,
                      const std::function<Receipt()>& work);

}  // namespace sluice::detail
