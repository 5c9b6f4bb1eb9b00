#include <sluice/saving.hpp>

#include <exception>

#include <sluice/buffer.hpp>

#include "arrays/added_views.hpp"
#include "arrays/array_settings.hpp"
#include "arrays/array_write.hpp"
#include "arrays/compression.hpp"
#include "arrays/fit.hpp"
#include "formats/formats.hpp"
#include "schedule/background_writes.hpp"
#include "schedule/scheduler.hpp"

namespace sluice {

using namespace detail;

namespace {

/// The compressed arrays among `arrays` are the boxes of `compression`, in their order.
Receipt append_chunks(Compression& compression, std::span<PlannedArray> arrays, const Storage& file,
                      FileFrame& frame, const RequestContext& context) {
  GrowingFileSink sink(file, frame.size);
  const Receipt receipt = compression.run(sink, frame.size, context);
  frame.size = compression.end();
  std::map<std::uint64_t, std::string> tables;
  for (PlannedArray& array : arrays) {
    if (!array.has_chunks()) continue;
    const std::size_t number = tables.size();
    array.boxes.front().chunks = compression.chunks_of(number);
    tables[array.boxes.front().checksums->offset] = compression.table_of(number);
  }
  finish_hdf5(frame, arrays);
  frame.metadata.merge(tables);
  reserve_room(file, frame.size);
  cut_to(file, frame.size);
  return receipt;
}

}  // namespace

class SpanWriter::State {
 public:
  State(const std::string& name, const Options& options, Naming naming)
      : name_(name),
        format_(naming == Naming::own ? format_to_write(name) : Format::safetensors),
        options_(options),
        file_(std::make_unique<NewFile>(name,
                                        naming == Naming::own ? Links::follow : Links::replace)) {
    require_valid(options);
    file_->create();
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    close_settings();
    if (file_ && !arrays_.empty() && std::uncaught_exceptions() <= exceptions_at_opening_)
      report_unseen(fmt::format("{} has not been written: only commit() does that", name_));
  }

  AddedArray add(NamedSpan view) {
    require_open();
    PlannedArray array{heading_of(view.name, view.memory)};
    require_writable(format_, array, numbers_);
    const StridedMemory memory = memory_of(view.memory);
    if (numbers_.contains(view.name))
      fail(ErrorKind::invalid_argument, "{} has an array {} already", name_, in_quotes(view.name));
    if (!view.may_repeat) distinct_.add(view);
    numbers_.emplace(view.name, arrays_.size());
    array.is_by_columns = format_ == Format::npy && !is_in_row_order(memory.layout);
    settings_.push_back(std::make_shared<ArraySettings>(
        ArraySettings{view.name, {array.type, array.type}, format_}));
    arrays_.push_back(std::move(array));
    memories_.push_back(memory);
    owners.push_back(view.owner
                         ? std::move(view.owner)
                         : buffer_around({memory.data, memory.layout.reach(), memory.space}));
    return AddedArray(settings_.back());
  }

  void wait_for_devices() const {
    for (const StridedMemory& memory : memories_) wait_for(memory.device);
  }

  /// The writer is spent afterwards, whatever comes of the write.
  std::unique_ptr<ArrayWrite> take_write() {
    require_open();
    std::unique_ptr<NewFile> file = std::move(file_);
    close_settings();
    // In the order of their names, so that the file does not depend on that of the calls.
    std::vector<PlannedArray> arrays;
    for (const auto& [name, number] : numbers_) {
      PlannedArray& array = arrays.emplace_back(std::move(arrays_[number]));
      array.type = settings_[number]->stages.to;
      array.is_compressed = settings_[number]->is_compressed;
      // `add` cannot tell, since `as` may follow it.
      require_storable_type(format_, array.name, array.type);
      array.boxes = {array.stored_box(array.box())};
    }
    // An earlier save could end later, and take this one's place.
    await_saves_of(file->name());
    FileFrame frame = lay_out(format_, arrays, attributes);
    auto write = std::make_unique<ArrayWrite>(std::move(file), std::move(frame), options_);
    const auto compression = std::make_shared<Compression>(options_);
    for (auto array = arrays.begin(); const auto& [name, number] : numbers_) {
      const StoredBox& stored = array->boxes.front();
      const auto conversion = settings_[number]->conversion();
      stored.chunk_extents ? compression->add(*array, stored, {memories_[number]}, conversion)
                           : write->add(*array, stored, {memories_[number]}, conversion);
      ++array;
    }
    if (compression->value_bytes() == 0) return write;
    write->add_chunks(compression->value_bytes(), compression->node(),
                      [compression, arrays = std::move(arrays)](auto&... rest) mutable {
                        return append_chunks(*compression, arrays, rest...);
                      });
    return write;
  }

  void discard() {
    close_settings();
    file_.reset();
  }

  void require_open() const {
    if (!file_) fail(ErrorKind::invalid_argument, "{} has been committed or discarded", name_);
  }

  Attributes attributes;
  std::vector<std::shared_ptr<const void>> owners;

 private:
  void close_settings() {
    for (const auto& settings : settings_) settings->is_closed = true;
  }

  std::string name_;
  Format format_;
  Options options_;
  std::unique_ptr<NewFile> file_;
  std::vector<PlannedArray> arrays_;
  std::vector<StridedMemory> memories_;
  std::vector<std::shared_ptr<ArraySettings>> settings_;
  ArrayNumbers numbers_;
  DistinctViews distinct_;
  int exceptions_at_opening_ = std::uncaught_exceptions();
};

SpanWriter::SpanWriter(const std::string& name, const Options& options, Naming naming)
    : state_(with_own_errors([&] { return std::make_unique<State>(name, options, naming); })) {}
SpanWriter::SpanWriter(SpanWriter&& other) noexcept = default;
SpanWriter::~SpanWriter() = default;

AddedArray SpanWriter::add(NamedSpan array) {
  return with_own_errors([&] { return state_->add(std::move(array)); });
}

Attributes& SpanWriter::attributes() {
  state_->require_open();
  return state_->attributes;
}

Receipt SpanWriter::commit() {
  state_->require_open();
  state_->wait_for_devices();
  return commit(Stream{});
}

Receipt SpanWriter::commit(Stream after) {
  wait_for(after);
  const auto owners = std::exchange(state_->owners, {});
  return with_own_errors([&] {
    const std::unique_ptr<ArrayWrite> write = state_->take_write();
    OrderedWrite(Stream{}).require_no_failed_read();
    return write->run();
  });
}

Request SpanWriter::commit_async(Stream after) {
  return with_own_errors([&] {
    Request request(schedule(after, state_->take_write()));
    for (auto& owner : std::exchange(state_->owners, {})) request.keep_alive(std::move(owner));
    return request;
  });
}

void SpanWriter::discard() { state_->discard(); }

}  // namespace sluice
