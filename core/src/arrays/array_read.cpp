#include "arrays/array_read.hpp"

#include "arrays/batch_steps.hpp"
#include "arrays/fit.hpp"
#include "codecs/conversions.hpp"

namespace sluice::detail {
namespace {

/// Whether the View's bytes are simply the stored ones. A model has thousands of such arrays, and
/// planning their boxes would take longer than their bytes do.
bool lies_as_stored(const ArraySpan& view, const StoredArray& source) {
  const ArrayDescription& array = *source.description();
  const StridedLayout& layout = view.layout();
  return !source.start() && array.boxes.size() == 1 &&
         !(source.is_checksummed() && array.boxes.front().checksums) && !array.boxes.front().grid &&
         !array.is_big_endian && !array.is_by_columns && !array.packing &&
         view.type() == array.type && facts_of(array.type).values_per_element() == 1 &&
         layout.rank == array.shape.size() && source.shape().size() == layout.rank &&
         layout.element_bytes == array.element_bytes() && layout.extents == array.box().extents &&
         layout.bytes() > 0 && is_row_major(layout);
}

void verify_whole(const ArrayDescription& array) {
  try {
    array.decoder->verify([] {});
  } catch (const Error&) {
    array.file->require_unchanged();
    throw;
  }
}

/// Host memory needs no copies, so the gate's thread runs all of the read.
class HostSteps final : public GateSteps {
 public:
  explicit HostSteps(ArrayRead& read) : read_(read) {}

  [[nodiscard]] std::size_t count() const override { return 0; }
  void put_in(std::size_t /*step*/, StreamHandle /*stream*/) override {}
  Receipt begin(const RequestContext& context) override { return read_.start(context); }
  Receipt serve(std::size_t /*step*/, const RequestContext& /*context*/) override { return {}; }

 private:
  ArrayRead& read_;
};

}  // namespace

ArrayRead::ArrayRead(std::span<const ArrayPart> parts, const Options& options, Order order)
    : options_(options) {
  require_valid(options);
  for (const ArrayPart& part : parts) add(part, order);
  const TraceLabel label(parts.size() == 1 ? if_tracing(parts[0].source.name()) : "");
  join_segments();
  if (node_ == any_node && !plain_.empty()) node_ = plain_.front()->node();
}

void ArrayRead::add(const ArrayPart& part, Order order) {
  const auto& [span, source] = part;
  const ArrayDescription& array = *source.description();
  array.require_readable(source.is_converted());
  if (array.is_verified_by_decoder && source.is_checksummed()) verify_whole(array);
  if (lies_as_stored(span, source)) {
    bytes_ += span.bytes();
    return add_plain(*array.file, {{span.data(), span.bytes(), span.space()}},
                     array.boxes.front().offset);
  }
  require_type_and_rank(source, span.type(), span.layout().rank);
  const auto conversion =
      ValueStages{array.type, span.type(), array.is_big_endian, array.packing}.conversion(
          [&] { return array.title(); });
  const PlacedView view = place_view(span, source);
  if (span.bytes() == 0) return;
  bytes_ += view.box().count() * array.element_bytes();
  if (!is_host_memory(span.space())) node_ = view.memory.device.numa_node();
  files_.try_emplace(array.file.get());
  require_path(array, view.memory);
  const TraceLabel label(if_tracing(array.name));
  const auto add_box = [&, &source = source](StoredBox stored) {
    if (view.box().within(stored.box).count() == 0) return;
    if (!source.is_checksummed()) stored.checksums.reset();
    BoxPlan plan(array, stored, view, conversion);
    plan.source = &array;
    if (array.is_decoded())
      plan.form = Form::decoded;
    else
      plan.storage = array.file->storage().state().get();
    if (stored.grid) {
      array.file->require_current();
      plan.locate_chunks();
    }
    // A stream takes one plain transfer or one pipeline.
    if (plan.needs_no_stage() && (order == Order::after_stream || array.boxes.size() == 1))
      return add_plain(*array.file, plan.memory.span(), plan.offset_of(plan.wanted.start));
    pipeline_.plans.push_back(std::move(plan));
  };
  needs_decoder_ |= array.is_decoded();
  if (array.is_decoded()) add_box({array.box()});
  for (const StoredBox& stored : array.boxes) add_box(stored);
}

void ArrayRead::require_path(const ArrayDescription& array, const StridedMemory& memory) const {
  if (!array.is_decoded()) {
    return Execution(*array.file->storage().state(), {Direction::read, {}, memory.space, options_},
                     memory.device)
        .require_path();
  }
  if (options_.path == Path::automatic || options_.path == Path::staged) return;
  fail(ErrorKind::unavailable,
       "the path {} cannot serve {}, which has to be decoded on one thread; use auto",
       to_string(options_.path), array.title());
}

void ArrayRead::add_plain(const OpenFile& file, const StridedSpan& memory, std::uint64_t offset) {
  const ConstSpan values = memory.values;
  if (!memory.layout || is_row_major(*memory.layout))
    return files_[&file].push_back({{writable(values), values.size(), values.space()}, offset});
  plain_.push_back(std::make_unique<Operation>(Direction::read, memory, *file.storage().state(),
                                               offset, options_));
}

void ArrayRead::join_segments() {
  for (auto& [file, kept] : files_) {
    const std::vector<Segment> segments = std::move(kept);
    StorageState& storage = *file->storage().state();
    if (segments.size() == 1) {
      // Waking another thread takes longer than it would save.
      Options options = options_;
      if (options.threads == 0 && segments[0].memory.space() == Space::host && bytes_ <= mib)
        options.threads = 1;
      plain_.push_back(std::make_unique<Operation>(Direction::read, StridedSpan{segments[0].memory},
                                                   storage, segments[0].offset, options));
    } else if (!segments.empty()) {
      plain_.push_back(std::make_unique<Operation>(
          Direction::read, SegmentList::of(Direction::read, std::span(segments)), storage,
          options_));
    }
  }
}

std::unique_ptr<Operation> ArrayRead::take_plain_transfer() {
  if (plain_.size() != 1 || plain_.front()->has_lists() || !pipeline_.plans.empty()) return nullptr;
  require_readable();
  return std::move(std::exchange(plain_, {}).front());
}

void ArrayRead::require_readable() const {
  for (const auto& entry : files_) entry.first->require_current();
}

void ArrayRead::require_unchanged() const {
  for (const auto& entry : files_) entry.first->require_unchanged();
}

Receipt ArrayRead::start(const RequestContext& context) {
  require_readable();
  Receipt receipt;
  try {
    receipt += pipeline_.run(context);
    // The copies of the last are left under way, so that the next request keeps the link busy.
    for (const auto& transfer : plain_)
      receipt += transfer == plain_.back() ? transfer->start(context) : transfer->run(context);
  } catch (const Error&) {
    // That would be the true cause.
    require_unchanged();
    throw;
  }
  require_unchanged();
  return receipt;
}

void ArrayRead::settle() {
  if (!plain_.empty()) plain_.back()->settle();
}

EnqueuedTask::Memory ArrayRead::memory() const {
  if (pipeline_.plans.empty())
    return {Space::host, Device::current(Backend::host), Path::automatic};
  const StridedMemory& first = pipeline_.plans.front().memory;
  return {first.space, first.device, options_.path};
}

std::unique_ptr<GateSteps> ArrayRead::steps_at(StreamGate& gate) {
  if (is_host_memory(memory().space)) return std::make_unique<HostSteps>(*this);
  return BatchSteps::at(gate, pipeline_, options_);
}

}  // namespace sluice::detail
