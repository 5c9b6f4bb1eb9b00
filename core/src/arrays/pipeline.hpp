#pragma once

#include <deque>

#include "arrays/batch_transfer.hpp"
#include "arrays/stage_results.hpp"
#include "codecs/device_stages.hpp"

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

  std::deque<BoxPlan> plans;

 private:
  Receipt run_group(std::span<BoxPlan* const> group, RequestContext context) const;

  Direction direction_;
  Options options_;
};

/// The kernels that can serve these boxes, which lie in the memory of the current device.
[[nodiscard]] std::optional<DeviceStages> kernels_for(std::span<BoxPlan* const> plans,
                                                      const Batcher::Limits& limits);

/// Puts a batch's stages into a stream. `scratch` is its buffer, and gets its results.
void launch_stages(const DeviceStages& stages, Direction direction, const Batch& batch,
                   std::byte* scratch, StreamHandle stream);

// The two ways to run a group of boxes that lie on one device.

Receipt run_on_cpu(std::span<BoxPlan* const> plans, BatchTransfer::Settings settings);
/// Nothing if the device has no kernels or no scratch memory for them.
[[nodiscard]] std::optional<Receipt> run_on_device(std::span<BoxPlan* const> plans,
                                                   BatchTransfer::Settings settings);

/// Runs `work` on up to `parallelism.threads` threads, each of which takes batches until none is
/// left, and adds their receipts up.
Receipt share_batches(Batcher& batcher, Parallelism parallelism,
                      const std::function<Receipt()>& work);

}  // namespace sluice::detail
