#include "schedule/operation.hpp"

#include <algorithm>

#include "execute/checked_move.hpp"
#include "execute/packed_copies.hpp"
#include "memory/copy_stream.hpp"
#include "schedule/range_steps.hpp"

namespace sluice::detail {
namespace {

Places places_in(const StridedSpan& memory, std::optional<StridedLayout>& rows) {
  require_pointer(memory.values);
  if (!memory.layout || memory.values.size() == 0)
    return {writable(memory.values), memory.values.size()};
  require_no_aliases(*memory.layout);
  return Places::in(rows.emplace(as_rows(*memory.layout, memory.is_by_rows)),
                    writable(memory.values));
}

std::vector<std::uint64_t> fetch_offsets(const StridedSpan& offsets) {
  const ConstSpan values = offsets.values;
  std::optional<StridedLayout> rows;
  const Segments segments{values.size(), {}, places_in(offsets, rows)};
  std::vector<std::uint64_t> fetched(values.size() / sizeof(std::uint64_t));
  if (fetched.empty()) return fetched;
  const Device device = copier_for(values.space(), Device::owning(values));
  wait_unless_concurrent(values.space(), device);
  const DeviceScope scope(device);
  CopyStream stream(device);
  PackedCopies(device).copy(Direction::write, segments, segments.whole(),
                            reinterpret_cast<std::byte*>(fetched.data()), stream.enqueueing());
  stream.finish();
  return fetched;
}

}  // namespace

Operation::Operation(Direction direction, const StridedSpan& memory, StorageState& storage,
                     std::uint64_t offset, const Options& options) {
  const ConstSpan values = memory.values;
  const Extent range{offset, values.size()};
  require_addressable(range);
  admit(storage,
        {direction, {range.size, {range}, places_in(memory, rows_)}, values.space(), options},
        Device::owning(values));
}

Operation::Operation(const StridedSpan& rows, StorageState& storage, const StridedSpan& offsets,
                     const Options& options) {
  const std::size_t bytes = rows.values.size();
  const std::size_t count = offsets.values.size() / sizeof(std::uint64_t);
  if (offsets.values.size() % sizeof(std::uint64_t) != 0 ||
      (count == 0 ? bytes : bytes % count) != 0) {
    fail(ErrorKind::invalid_argument, "{} bytes are no equal rows for {} bytes of 64-bit offsets",
         bytes, offsets.values.size());
  }
  require_at_most("the number of rows", count, max_batch);
  Segments segments{bytes, {}, places_in(rows, rows_)};
  offsets_ = fetch_offsets(offsets);
  if (bytes > 0) {
    // `std::minmax` compares neighbours with each other, a branch that random offsets make
    // unpredictable.
    std::uint64_t lowest = offsets_.front();
    std::uint64_t highest = lowest;
    for (const std::uint64_t offset : offsets_) {
      lowest = std::min(lowest, offset);
      highest = std::max(highest, offset);
    }
    const Extent last{highest, bytes / count};
    require_addressable(last);
    // Check the last row here, so that the error message names one row and not the span of all
    // rows.
    if (last.end() > storage.volume.last_seen_size())
      storage.volume.require_inside(Direction::read, last);
    segments.ranges = {{lowest, last.end() - lowest}, offsets_, last.size};
  }
  admit(storage, {Direction::read, segments, rows.values.space(), options},
        Device::owning(rows.values));
}

Operation::Operation(Direction direction, std::vector<SegmentList> lists, StorageState& storage,
                     const Options& options)
    : lists_(std::move(lists)) {
  if (lists_.empty()) {
    // With no segments there is no memory space, so the requested path cannot be checked.
    Options plain = options;
    plain.path = Path::automatic;
    admit(storage, {direction, {}, Space::host, plain}, Device::current(Backend::host));
    return;
  }
  const SegmentList& first = lists_.front();
  admit(storage, {direction, first.segments(), first.space, options}, first.device);
  for (const SegmentList& list : std::span(lists_).subspan(1)) {
    Execution(storage, transfer_for(list), list.device).require_path();
    if (trace_) trace_->add_ranges(list.segments());
  }
}

Transfer Operation::transfer_for(const SegmentList& list) const {
  Transfer transfer = execution_->transfer;
  transfer.segments = list.segments();
  transfer.space = list.space;
  return transfer;
}

void Operation::admit(StorageState& storage, const Transfer& transfer, Device device) {
  require_valid(transfer.options);
  if (!transfer.reads() && storage.mode == Mode::read)
    fail(ErrorKind::invalid_argument, "{} was opened for reading only", storage.volume.name());
  execution_.emplace(storage, transfer, device).require_path();
  if (!transfer.reads() && storage.writes) write_.emplace(*storage.writes).mark_harmless();
  trace_ = TracedRequest::submit(storage.volume.name(), transfer);
}

std::uint64_t Operation::bytes() const {
  std::uint64_t bytes = lists_.empty() ? execution_->segments().size : 0;
  for (const SegmentList& list : lists_) bytes += list.segments().size;
  return bytes;
}

void Operation::wait_for_devices() const {
  if (lists_.empty()) wait_for(execution_->device);
  for (const SegmentList& list : lists_) wait_for(list.device);
}

Receipt Operation::start(const RequestContext& context) {
  accept();
  if (trace_) trace_->begin(context.traced_call);
  StorageState& storage = execution_->storage;
  for (const SegmentList& list : lists_) {
    try {
      storage.volume.require_inside(execution_->transfer.direction, list.last);
    } catch (const Error& error) {
      throw error.kind() == ErrorKind::out_of_range ? naming_segment(error, list.last_index)
                                                    : error;
    }
  }
  execution_->context = context;
  PackedCopies::prepare(execution_->segments(), execution_->transfer.space, execution_->device);
  Receipt receipt = checked_move(*execution_);
  for (std::size_t next = 1; next < lists_.size(); ++next) {
    execution_->settle();
    const SegmentList& list = lists_[next];
    execution_.emplace(storage, transfer_for(list), list.device, context);
    receipt += checked_move(*execution_);
  }
  if (trace_) trace_->add(receipt);
  return receipt;
}

void Operation::require_readable() const {
  execution_->volume().require_inside(Direction::read, execution_->segments().ranges.covered);
}

std::unique_ptr<GateSteps> Operation::steps_at(StreamGate& gate) {
  return std::make_unique<RangeSteps>(*execution_, trace_.get(), gate);
}

void Operation::settle() {
  execution_->settle();
  if (write_) write_->mark_harmless();
  if (trace_) trace_->succeed();
}

}  // namespace sluice::detail
