#include "schedule/range_steps.hpp"

namespace sluice::detail {

RangeSteps::RangeSteps(const Execution& whole, TracedRequest* trace, StreamGate& gate)
    : storage_(whole.storage), transfer_(whole.transfer), trace_(trace), gate_(gate) {
  PackedCopies::prepare(transfer_.segments, transfer_.space, gate.device());
}

std::size_t RangeSteps::count() const {
  if (is_host_memory(transfer_.space) || range_.size == 0) return 0;
  return divide_up(range_.end() - start_, gate_.slot_bytes());
}

Extent RangeSteps::stored(std::size_t step) const {
  const std::uint64_t start = std::max(range_.offset, start_ + step * gate_.slot_bytes());
  return {start, std::min(range_.end(), start_ + (step + 1) * gate_.slot_bytes()) - start};
}

std::byte* RangeSteps::memory(std::size_t step) const {
  return gate_.slot(step) + stored(step).offset % page_size();
}

void RangeSteps::enqueue_work(std::size_t step, StreamHandle stream) {
  const Places& places = transfer_.segments.places;
  if (step == 0 && transfer_.reads() && kind_of(transfer_.space) == MemoryKind::managed)
    gate_.device().runtime->prefetch(places.origin, places.reach, gate_.device().index, stream);
  copies_.copy(transfer_.direction, transfer_.segments,
               {stored(step).offset - range_.offset, stored(step).size}, memory(step), stream);
}

Receipt RangeSteps::begin(const RequestContext& context) {
  if (trace_ != nullptr) trace_->begin();
  if (is_host_memory(transfer_.space))
    return move({transfer_.direction, transfer_.segments, Space::host, transfer_.options}, context);
  storage_.volume.require_inside(transfer_.direction, range_);
  if (!transfer_.reads() && range_.size > 0) storage_.volume.before_write(range_);
  return {};
}

Receipt RangeSteps::serve(std::size_t step, const RequestContext& context) {
  Options options = transfer_.options;
  options.path = Path::automatic;
  return move({transfer_.direction, Segments::one(memory(step), stored(step)), Space::host, options,
               Purpose::through_buffer, range_.size, range_.end() - stored(step).end()},
              context);
}

Receipt RangeSteps::move(const Transfer& transfer, RequestContext context) {
  context.is_traced_whole = true;
  return SubTransfer(storage_, transfer, Device::current(Backend::host), context).start();
}

void RangeSteps::succeed(const Receipt& receipt) {
  if (trace_ != nullptr) trace_->add(receipt);
}

}  // namespace sluice::detail
