#include "arrays/array_read.hpp"

#include "arrays/batch_steps.hpp"
#include "arrays/view_matching.hpp"
#include "codecs/conversions.hpp"
#include "formats/box_list.hpp"
#include "formats/formats.hpp"

namespace sluice::detail {
namespace {

/// Whether the View's bytes are identical to the stored bytes. This is a fast path: a model has
/// thousands of such arrays, and planning their boxes would take longer than reading them.
bool matches_stored_bytes(const ArraySpan& view, const StoredArray& source) {
  const ArrayDescription& array = *source.description();
  const StridedLayout& layout = view.layout();
  return !source.start() && array.boxes.size() == 1 &&
         !(source.is_checksummed() && array.boxes.front().checksums) &&
         !array.boxes.front().chunk_extents && array.sources.empty() && !array.is_big_endian &&
         !array.is_column_major && !array.packing && view.type() == array.type &&
         type_info_of(array.type).values_per_element() == 1 && layout.rank == array.shape.size() &&
         source.shape().size() == layout.rank && layout.element_bytes == array.element_bytes() &&
         layout.extents == array.box().extents && layout.bytes() > 0 && is_row_major(layout);
}

void verify_whole(const ArrayDescription& array) {
  try {
    array.decoder->verify([] {});
  } catch (const Error&) {
    array.file->require_unchanged();
    throw;
  }
}

/// The `GateSteps` of a read into host memory. No GPU copies are needed, so the gate's thread runs
/// the whole read.
class HostSteps final : public GateSteps {
 public:
  explicit HostSteps(ArrayRead& read) : read_(read) {}

  [[nodiscard]] std::size_t count() const override { return 0; }
  void enqueue_work(std::size_t /*step*/, StreamHandle /*stream*/) override {}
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
  open_data_files(waiting_, order);
  const TraceLabel label(parts.size() == 1 ? if_tracing(parts[0].source.name()) : "");
  join_segments();
  if (node_ == any_node && !plain_.empty()) node_ = plain_.front()->node();
}

void ArrayRead::add(const ArrayPart& part, Order order) {
  const auto& [span, source] = part;
  const ArrayDescription& array = *source.description();
  array.require_readable(source.is_converted());
  if (array.is_verified_by_decoder && source.is_checksummed()) verify_whole(array);
  if (matches_stored_bytes(span, source)) {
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
  const auto read_of = [&, &source = source](const StoredBox& stored) {
    return BoxRead{&array, &stored, view, conversion, source.is_checksummed()};
  };
  if (array.is_decoded()) {
    needs_decoder_ = true;
    return add_box(read_of({array.box()}), array, order);
  }
  std::uint64_t covered = 0;
  for (const std::size_t number : array.boxes_intersecting(view.box())) {
    const StoredBox& stored = array.boxes[number];
    covered += view.box().within(stored.box).count();
    if (array.sources.empty() || array.sources[stored.source].file.empty())
      add_box(read_of(stored), array, order);
    else
      waiting_[{array.file.get(), array.sources[stored.source].file}].push_back(read_of(stored));
  }
  if (covered != view.box().count())
    array.file->fail_damaged("the boxes of {} do not hold each value once", in_quotes(array.name));
}

void ArrayRead::add_box(const BoxRead& read, const ArrayDescription& holder, Order order) {
  StoredBox stored = *read.stored;
  if (stored.chunk_extents) {
    if (current_.insert(holder.file.get()).second) holder.file->require_current();
    if (!stored.grid) stored.grid = listed_chunks(holder, stored);
  }
  if (!read.is_checked) stored.checksums.reset();
  BoxPlan plan(holder, stored, read.view, read.conversion);
  plan.source = &holder;
  if (holder.is_decoded())
    plan.form = StorageForm::decoded;
  else
    plan.storage = holder.file->storage().state().get();
  if (stored.grid) plan.locate_chunks();
  // A read in a stream is either one plain transfer or one pipeline, never a mix.
  if (plan.needs_no_stage() && (order == Order::after_stream || read.array->boxes.size() == 1))
    return add_plain(*holder.file, plan.memory.span(), plan.offset_of(plan.wanted.start));
  pipeline_.plans.push_back(std::move(plan));
}

void ArrayRead::open_data_files(std::map<DataFile, std::vector<BoxRead>>& waiting, Order order) {
  constexpr std::size_t max_open = 32;
  for (std::size_t open = 0; !waiting.empty() && (open < max_open || order == Order::in_stream);
       ++open) {
    const auto next = waiting.extract(waiting.begin());
    const auto file = open_data_file(*next.key().first, next.key().second);
    files_.try_emplace(file.get());
    std::map<const BoxSource*, const ArrayDescription*> holders;
    for (const BoxRead& read : next.mapped()) {
      const BoxSource& source = read.array->sources[read.stored->source];
      const ArrayDescription*& holder = holders[&source];
      if (holder == nullptr) {
        require_as_listed(source, *file, read.array->name);
        static_cast<ArraySpec&>(holders_.emplace_back(file, "")) = *read.array;
        holder = &holders_.back();
      }
      add_box(read, *holder, order);
    }
  }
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
      // For a small read, waking another thread costs more time than it saves.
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
    while (!waiting_.empty()) {
      ArrayRead more({}, options_);
      more.open_data_files(waiting_, Order::after_stream);
      more.join_segments();
      receipt += more.run(context);
    }
    RequestContext of_batches = context;
    of_batches.guards_files = std::ranges::all_of(
        files_, [](const auto& entry) { return entry.first->shows_every_change(); });
    receipt += pipeline_.run(of_batches);
    // Do not wait for the last transfer's GPU copies, so that the next request can keep PCIe busy.
    for (const auto& transfer : plain_)
      receipt += transfer == plain_.back() ? transfer->start(context) : transfer->run(context);
  } catch (const Error&) {
    // If a file has changed, report that instead: the change is the root cause of the error.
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
