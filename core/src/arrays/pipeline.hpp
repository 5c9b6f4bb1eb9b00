#pragma once

#include <deque>

#include "arrays/batch_transfer.hpp"
#include "arrays/stage_results.hpp"
#include "codecs/device_stages.hpp"
#include "memory/scratch.hpp"

//   storage <- the engine -> stored bytes, a batch at a time <- stages -> Views
//
// The stages run where the View is: as kernels, or else on the CPU's threads.
namespace sluice::detail {

class Pipeline {
 public:
  Pipeline(Direction direction, const Options& options)
      : direction_(direction), options_(options) {}

  /// Nothing touches the boxes' memory afterwards, whatever the outcome.
  Receipt run(const RequestContext& context);
  /// Gives `run_group` the plans of each device and form, in their order in the files.
  using RunGroup =
      std::function<Receipt(std::span<BoxPlan* const>, const BatchTransfer::Settings&)>;
  Receipt for_each_group(const RequestContext& context, const RunGroup& run_group);

  std::deque<BoxPlan> plans;

 private:
  Direction direction_;
  Options options_;
};

/// For work by the CPU. It cannot reach some managed memory while any kernel runs.
Receipt while_idle_if_need_be(std::span<BoxPlan* const> plans,
                              const std::function<Receipt()>& work);

/// Pages that are on the device take a kernel at full speed. Others fault one by one.
void prefetch_managed(std::span<BoxPlan* const> plans);

/// Waits for memory that another batch is about to free, and does `meanwhile`. Null if there is
/// none to wait for.
[[nodiscard]] std::unique_ptr<Scratch> await_scratch(Device device, std::size_t size,
                                                     const RequestContext& context,
                                                     const std::function<void()>& meanwhile);

/// The kernels that can serve these boxes, which lie in the memory of the current device.
[[nodiscard]] std::optional<DeviceStages> kernels_for(std::span<BoxPlan* const> plans,
                                                      const Batcher::Limits& limits);

/// Puts a batch's stages into a stream. `scratch` is its buffer, and gets its results.
void launch_stages(const DeviceStages& stages, Direction direction, const Batch& batch,
                   std::byte* scratch, StreamHandle stream);

// The two ways to run a group of boxes that lie on one device.

Receipt run_on_cpu(std::span<BoxPlan* const> plans, BatchTransfer::Settings settings);
/// Nothing if the device has no kernels or no scratch memory for them, or a side index is damaged.
[[nodiscard]] std::optional<Receipt> run_on_device(std::span<BoxPlan* const> plans,
                                                   BatchTransfer::Settings settings);

/// Runs `work` on up to `parallelism.threads` threads, each of which takes batches until none is
/// left, and adds their receipts up.
Receipt share_batches(Batcher& batcher, Parallelism parallelism,
                      const std::function<Receipt()>& work);

}  // namespace sluice::detail
