#pragma once

#include <optional>
#include <span>
#include <vector>

#include <sluice/shaped_span.hpp>

#include "execute/execution.hpp"
#include "plan/segment_list.hpp"
#include "schedule/task.hpp"
#include "trace/trace_events.hpp"

namespace sluice::detail {

/// One call of the public API that has passed every check that does not depend on when it runs. It
/// owns the tables that its transfers refer to.
class Operation final : public Task {
 public:
  /// One range of the storage.
  Operation(Direction direction, const ShapedSpan& memory, StorageState& storage,
            std::uint64_t offset, const Options& options);
  /// Equal rows from `offsets`, which are read here.
  Operation(const ShapedSpan& rows, StorageState& storage, const ShapedSpan& offsets,
            const Options& options);
  /// One transfer for each list.
  Operation(Direction direction, std::vector<SegmentList> lists, StorageState& storage,
            const Options& options);

  /// That of the first transfer, until the operation runs.
  [[nodiscard]] Execution& execution() { return *execution_; }
  [[nodiscard]] std::uint64_t bytes() const override;
  [[nodiscard]] int node() const override { return execution_->node; }
  [[nodiscard]] Direction direction() const override { return execution_->transfer.direction; }
  /// Null unless this process traces.
  [[nodiscard]] TracedRequest* trace() const { return trace_.get(); }
  std::uint64_t detach(const char* call) override { return trace_ ? trace_->detach(call) : 0; }
  [[nodiscard]] bool has_lists() const { return !lists_.empty(); }
  void wait_for_devices() const;

  /// From now on a write that does not settle has failed.
  void accept() override {
    if (write_) write_->mark_harmless(false);
  }
  Receipt start(const std::atomic<bool>* is_cancelled) override;
  [[nodiscard]] bool has_settled() override { return execution_->has_settled(); }
  void settle() override;

 private:
  void admit(StorageState& storage, const Transfer& transfer, Device device);
  [[nodiscard]] Transfer transfer_for(const SegmentList& list) const;

  /// First, so that it ends once nothing touches the memory any more.
  std::unique_ptr<TracedRequest> trace_;
  std::optional<Box> box_;
  std::vector<std::uint64_t> offsets_;
  std::vector<SegmentList> lists_;
  std::optional<WriteLedger::Entry> write_;
  std::optional<Execution> execution_;
};

}  // namespace sluice::detail
