#include "execute/sub_transfer.hpp"

#include "execute/checked_move.hpp"

namespace sluice::detail {
namespace {

Transfer within(const RequestContext& context, Transfer transfer, const Volume& volume) {
  if (!context.is_awaited_by_stream) return transfer;
  if (transfer.purpose == Purpose::ordinary) transfer.purpose = Purpose::awaited_by_stream;
  // Use one thread, which needs only one NVMe queue. A stream cannot wait long for further queues.
  if (volume.traits().needs_mapping) transfer.options.threads = 1;
  return transfer;
}

}  // namespace

SubTransfer::SubTransfer(StorageState& storage, const Transfer& transfer, Device device,
                         const RequestContext& context)
    : trace_(context.is_traced_whole ? nullptr
                                     : TracedRequest::submit(storage.volume.name(), transfer)),
      execution_(storage, within(context, transfer, storage.volume), device, context) {}

Receipt SubTransfer::start() {
  execution_.require_path();
  if (trace_) trace_->begin(execution_.context.traced_call);
  const Receipt receipt = checked_move(execution_);
  if (trace_) trace_->add(receipt);
  return receipt;
}

void SubTransfer::settle() {
  execution_.settle();
  if (trace_) trace_->succeed();
}

Receipt SubTransfer::run_part(Execution& parent, Extent part, unsigned threads) {
  Transfer transfer = parent.transfer;
  transfer.options.threads = threads;
  Execution execution(parent.storage, transfer, parent.device, parent.context);
  const Receipt receipt = execution.move(part);
  execution.settle();
  if (execution.has_read_mapping) parent.has_read_mapping = true;
  return receipt;
}

}  // namespace sluice::detail
