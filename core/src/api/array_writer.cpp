#include <sluice/saving.hpp>

#include <exception>

#include "arrays/added_views.hpp"
#include "arrays/array_write.hpp"
#include "arrays/fit.hpp"
#include "formats/formats.hpp"
#include "schedule/background_writes.hpp"
#include "schedule/scheduler.hpp"

namespace sluice::detail {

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
    if (file_ && !arrays_.empty() && std::uncaught_exceptions() <= exceptions_at_opening_)
      report_unseen(fmt::format("{} has not been written: only commit() does that", name_));
  }

  void add(NamedSpan view) {
    require_open();
    PlannedArray array{heading_of(view.name, view.memory)};
    require_writable(format_, array, numbers_);
    const ArrayMemory memory(view.memory);
    if (numbers_.contains(view.name))
      fail(ErrorKind::invalid_argument, "{} has an array {} already", name_, in_quotes(view.name));
    // Python adds and commits in one call, and so may store the same memory under several names.
    if (view.owner) distinct_.add(view);
    numbers_.emplace(view.name, arrays_.size());
    array.boxes = {{memory.cells}};
    array.is_by_columns =
        format_ == Format::npy && !memory.values.is_in_row_order(memory.cells.extents);
    arrays_.push_back(std::move(array));
    memories_.push_back(memory);
    owners.push_back(std::move(view.owner));
  }

  /// The writer is spent afterwards, whatever comes of the write.
  std::unique_ptr<ArrayWrite> take_write() {
    require_open();
    std::unique_ptr<NewFile> file = std::move(file_);
    // An earlier save could end later, and take this one's place.
    await_saves_of(file->name());
    FileFrame frame = lay_out(format_, arrays_, attributes);
    auto write = std::make_unique<ArrayWrite>(std::move(file), std::move(frame), options_);
    for (std::size_t index = 0; index < arrays_.size(); ++index)
      write->add(arrays_[index], arrays_[index].boxes.front(), memories_[index]);
    return write;
  }

  void discard() { file_.reset(); }

  void require_open() const {
    if (!file_) fail(ErrorKind::invalid_argument, "{} has been committed or discarded", name_);
  }

  Attributes attributes;
  std::vector<std::shared_ptr<const void>> owners;

 private:
  std::string name_;
  Format format_;
  Options options_;
  std::unique_ptr<NewFile> file_;
  std::vector<PlannedArray> arrays_;
  std::vector<ArrayMemory> memories_;
  ArrayNumbers numbers_;
  DistinctViews distinct_;
  int exceptions_at_opening_ = std::uncaught_exceptions();
};

SpanWriter::SpanWriter(const std::string& name, const Options& options, Naming naming)
    : state_(with_own_errors([&] { return std::make_unique<State>(name, options, naming); })) {}
SpanWriter::SpanWriter(SpanWriter&& other) noexcept = default;
SpanWriter::~SpanWriter() = default;

void SpanWriter::add(NamedSpan array) {
  with_own_errors([&] { state_->add(std::move(array)); });
}

Attributes& SpanWriter::attributes() {
  state_->require_open();
  return state_->attributes;
}

Receipt SpanWriter::commit() {
  const auto owners = std::exchange(state_->owners, {});
  return with_own_errors([&] {
    const std::unique_ptr<ArrayWrite> write = state_->take_write();
    OrderedWrite(Stream{}).require_no_failed_read();
    return write->run();
  });
}

Request SpanWriter::commit_after(Stream stream) {
  return with_own_errors([&] {
    Request request(schedule(stream, state_->take_write()));
    for (auto& owner : std::exchange(state_->owners, {})) request.keep_alive(std::move(owner));
    return request;
  });
}

void SpanWriter::discard() { state_->discard(); }

}  // namespace sluice::detail
