#include "arrays/batch_steps.hpp"

namespace sluice::detail {

std::unique_ptr<BatchSteps> BatchSteps::at(StreamGate& gate, Pipeline& pipeline,
                                           const Options& options) {
  std::vector<BoxPlan*> plans;
  for (BoxPlan& plan : pipeline.plans) plans.push_back(&plan);
  if (plans.front()->memory.device != gate.device()) return nullptr;
  const Batcher::Limits limits = Batcher::limits_for_device(gate.slot_bytes(), options);
  const auto stages = kernels_for(plans, limits);
  auto scratch = stages ? gate.scratch() : nullptr;
  if (!scratch) return nullptr;
  return std::make_unique<BatchSteps>(gate, std::move(plans), limits, *stages, std::move(scratch),
                                      options);
}

BatchSteps::BatchSteps(StreamGate& gate, std::vector<BoxPlan*> plans, const Batcher::Limits& limits,
                       const DeviceStages& stages, std::shared_ptr<Scratch> scratch,
                       const Options& options)
    : gate_(gate),
      plans_(std::move(plans)),
      stages_(stages),
      scratch_(std::move(scratch)),
      options_(options) {
  options_.path = Path::automatic;
  const Space space = space_with(backend_of(plans_.front()->memory.space), MemoryKind::device);
  for (Batch& batch : Batcher(plans_, limits).all()) {
    const std::vector<Segment> segments = batch.segments(scratch_->data(), space);
    for (const Segment& segment : segments) bytes_ += segment.memory.size();
    steps_.push_back({std::move(batch),
                      std::move(SegmentList::of(Direction::read, std::span(segments)).front())});
  }
}

std::byte* BatchSteps::values_in_slot(std::size_t step) const {
  return gate_.slot(step) + steps_[step].list.segments().ranges.covered.offset % page_size();
}

std::byte* BatchSteps::results_in_slot(std::size_t step) const {
  return gate_.slot(step) + gate_.slot_bytes() - steps_[step].batch.results_bytes();
}

void BatchSteps::enqueue_work(std::size_t step, StreamHandle stream) {
  Runtime& runtime = *gate_.device().runtime;
  for (const BoxPlan* plan : std::span(plans_).first(step == 0 ? plans_.size() : 0)) {
    const StridedMemory& memory = plan->memory;
    if (kind_of(memory.space) == MemoryKind::managed)
      runtime.prefetch(memory.data, memory.layout.reach(), memory.device.index, stream);
  }
  const auto& [batch, list] = steps_[step];
  const Segments segments = list.segments();
  copies_.copy(Direction::read, segments, segments.whole(), values_in_slot(step), stream);
  launch_stages(stages_, Direction::read, batch, scratch_->data(), stream);
  if (batch.results > 0) {
    runtime.copy(results_in_slot(step), scratch_->data() + batch.results_offset(),
                 batch.results_bytes(), stream);
  }
}

Receipt BatchSteps::begin(const RequestContext& /*context*/) {
  file().require_current();
  return {};
}

Receipt BatchSteps::serve(std::size_t step, const RequestContext& context) {
  const auto& [batch, list] = steps_[step];
  Segments segments = list.segments();
  segments.places = {values_in_slot(step), segments.size};
  const TraceLabel label(trace_label_of(batch));
  const Transfer transfer{Direction::read,         segments, Space::host,          options_,
                          Purpose::through_buffer, bytes_,   batch.bytes_to_follow};
  SubTransfer one(*file().storage().state(), transfer, Device::current(Backend::host), context);
  const Receipt receipt = one.start();
  one.settle();
  return receipt;
}

void BatchSteps::review(std::size_t step) {
  results_.review(steps_[step].batch, reinterpret_cast<std::uint64_t*>(results_in_slot(step)));
  if (step + 1 < count()) return;
  results_.require_all_fit();
  file().require_unchanged();
}

}  // namespace sluice::detail
