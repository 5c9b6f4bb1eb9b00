#pragma once

#include "execute/packed_copies.hpp"
#include "execute/sub_transfer.hpp"
#include "schedule/gate_steps.hpp"

namespace sluice::detail {

/// The gate steps for one range of a storage. A step's bytes have the same offset within a page in
/// the slot as in the storage, so that a drive can fill the slot directly.
class RangeSteps final : public GateSteps {
 public:
  /// `trace` may be null.
  RangeSteps(const Execution& whole, TracedRequest* trace, StreamGate& gate);

  [[nodiscard]] std::size_t count() const override;
  void enqueue_work(std::size_t step, StreamHandle stream) override;
  Receipt begin(const RequestContext& context) override;
  Receipt serve(std::size_t step, const RequestContext& context) override;
  void succeed(const Receipt& receipt) override;

 private:
  [[nodiscard]] Extent stored(std::size_t step) const;
  [[nodiscard]] std::byte* memory(std::size_t step) const;
  Receipt move(const Transfer& transfer, RequestContext context);

  StorageState& storage_;
  const Transfer& transfer_;
  TracedRequest* trace_;
  StreamGate& gate_;
  const Extent range_ = transfer_.segments.ranges.covered;
  const std::uint64_t start_ = round_down(range_.offset, page_size());
  PackedCopies copies_{gate_.device()};
};

}  // namespace sluice::detail
