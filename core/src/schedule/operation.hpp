#pragma once

#include <optional>
#include <span>
#include <vector>

#include "execute/execution.hpp"
#include "execute/traced_request.hpp"
#include "plan/segment_list.hpp"
#include "schedule/gate_steps.hpp"

namespace sluice::detail {

/// One call of the public API, after all checks that do not depend on when it runs. The operation
/// owns the tables that its transfers refer to.
class Operation final : public EnqueuedTask {
 public:
  /// Moves one range of the storage.
  Operation(Direction direction, const StridedSpan& memory, StorageState& storage,
            std::uint64_t offset, const Options& options);
  /// Reads rows of equal size at `offsets`. The constructor copies the offsets.
  Operation(const StridedSpan& rows, StorageState& storage, const StridedSpan& offsets,
            const Options& options);
  /// Moves lists of segments, with one transfer per list.
  Operation(Direction direction, std::vector<SegmentList> lists, StorageState& storage,
            const Options& options);

  [[nodiscard]] std::uint64_t bytes() const override;
  [[nodiscard]] int node() const override { return execution_->node; }
  [[nodiscard]] Direction direction() const override { return execution_->transfer.direction; }
  std::uint64_t detach(const char* call) override { return trace_ ? trace_->detach(call) : 0; }
  [[nodiscard]] bool has_lists() const { return !lists_.empty(); }
  void wait_for_devices() const;

  /// From this call on, a write counts as failed unless `settle` succeeds.
  void accept() override {
    if (write_) write_->mark_harmless(false);
  }
  Receipt start(const RequestContext& context) override;
  [[nodiscard]] bool has_settled() override { return execution_->has_settled(); }
  void settle() override;

  // The `EnqueuedTask` functions, which support only one range of the storage.
  [[nodiscard]] Memory memory() const override {
    return {execution_->transfer.space, execution_->device, execution_->transfer.options.path};
  }
  void require_readable() const override;
  [[nodiscard]] std::unique_ptr<GateSteps> steps_at(StreamGate& gate) override;

 private:
  void admit(StorageState& storage, const Transfer& transfer, Device device);
  [[nodiscard]] Transfer transfer_for(const SegmentList& list) const;

  /// Declared first, so that the trace event ends after the last access to the memory.
  std::unique_ptr<TracedRequest> trace_;
  std::optional<StridedLayout> rows_;
  std::vector<std::uint64_t> offsets_;
  std::vector<SegmentList> lists_;
  std::optional<WriteLedger::Entry> write_;
  std::optional<Execution> execution_;
};

}  // namespace sluice::detail
