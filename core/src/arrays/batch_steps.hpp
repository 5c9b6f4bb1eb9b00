#pragma once

#include "arrays/pipeline.hpp"
#include "execute/packed_copies.hpp"
#include "schedule/gate_steps.hpp"

namespace sluice::detail {

/// The `GateSteps` of an `enqueue_read` of boxes into GPU memory. For each batch, the stream copies
/// a slot of the gate to the GPU, runs the kernels, and copies their results back to the end of the
/// slot.
class BatchSteps final : public GateSteps {
 public:
  /// Returns null if the kernels or their scratch memory are unavailable on the gate's device.
  [[nodiscard]] static std::unique_ptr<BatchSteps> at(StreamGate& gate, Pipeline& pipeline,
                                                      const Options& options);
  BatchSteps(StreamGate& gate, std::vector<BoxPlan*> plans, const Batcher::Limits& limits,
             const DeviceStages& stages, std::shared_ptr<Scratch> scratch, const Options& options);

  [[nodiscard]] std::size_t count() const override { return steps_.size(); }
  void enqueue_work(std::size_t step, StreamHandle stream) override;
  Receipt begin(const RequestContext& context) override;
  Receipt serve(std::size_t step, const RequestContext& context) override;
  [[nodiscard]] bool needs_review() const override { return true; }
  void review(std::size_t step) override;
  void explain_failure() const override { file().require_unchanged(); }

 private:
  struct Step {
    Batch batch;
    /// The batch's file ranges, paired with their addresses in GPU memory.
    SegmentList list;
  };

  [[nodiscard]] std::byte* values_in_slot(std::size_t step) const;
  [[nodiscard]] std::byte* results_in_slot(std::size_t step) const;
  [[nodiscard]] const OpenFile& file() const { return *plans_.front()->source->file; }

  StreamGate& gate_;
  const std::vector<BoxPlan*> plans_;
  const DeviceStages stages_;
  const std::shared_ptr<Scratch> scratch_;
  Options options_;
  std::uint64_t bytes_ = 0;
  std::vector<Step> steps_;
  StageResults results_{Direction::read, plans_};
  PackedCopies copies_{gate_.device()};
};

}  // namespace sluice::detail
