#include <sluice/saving.hpp>

#include <exception>

#include "arrays/view_matching.hpp"
#include "schedule/background_writes.hpp"
#include "schedule/stream_order.hpp"
#include "writers/added_views.hpp"
#include "writers/collective_writer.hpp"

namespace sluice {

using namespace detail;

namespace detail {

class FileHooks final : public SaveHooks {
 public:
  [[nodiscard]] std::vector<const NamedSpan*> arrays() override {
    std::vector<const NamedSpan*> all;
    for (auto& [name, view] : views) {
      if (view.on_use) view.on_use(view, NamedSpan::Use::save);
      all.push_back(&view);
    }
    return all;
  }
  void plan(const FileLayout& /*layout*/, std::span<Words> answers) override {
    if (answers.size() > 1) SharedFile::remove_all(file.parent_path(), hidden_prefix());
  }
  [[nodiscard]] std::string hidden_prefix() const override { return SharedFile::prefix_for(file); }

  std::filesystem::path file;
  /// Sorted by name, so that the file does not depend on the order of the `add` calls.
  std::map<std::string, NamedSpan> views;
};

/// The state that an asynchronous commit needs until its `wait()`.
struct Commit {
  Commit(Ranks ranks, const CollectiveWriter::Settings& settings)
      : writer(std::move(ranks), settings, [] {}) {}

  FileHooks hooks;
  CollectiveWriter writer;
  /// Set once the commit has concluded on all ranks.
  std::optional<std::variant<Receipt, Error>> outcome;
};

}  // namespace detail

class SpanWriter::State {
  using Call = RankGroup::Call;

 public:
  State(Ranks ranks, const std::string& name, const Options& options, Naming naming)
      : name_(name), format_(naming == Naming::own ? format_to_write(name) : Format::safetensors) {
    require_valid(options);
    if (ranks.size > 1) require_hdf5_for(format_, name, "be written by several ranks", "boxes");
    commit_ = std::make_shared<Commit>(
        std::move(ranks), CollectiveWriter::Settings{.format = format_, .transfer = options});
    const Links links = naming == Naming::own ? Links::follow : Links::replace;
    const RankGroup& group = commit_->writer.group();
    group.run_on_all([&] {
      if (group.is_root()) (created_ = std::make_unique<SingleWriterFile>(name, links))->create();
      commit_->hooks.file = created_ ? created_->name() : Replacement(name, links).destination();
    });
    // With several ranks, this file only served to check that the file can be created.
    if (group.size() > 1) created_.reset();
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    if (!commit_) return;
    if (!names_.empty() && std::uncaught_exceptions() <= exceptions_at_opening_)
      print_warning(fmt::format("{} has not been written: only commit() does that", name_));
    close_settings();
  }

  AddedArray add(NamedSpan view) {
    require_open();
    require_writable(format_, view.name, names_);
    if (distribution_kind(view) == DistributionKind::blocks)
      require_hdf5_for(format_, view.name, "have blocks", "boxes");
    for (const ConstArraySpan& span : view.spans()) (void)memory_of(span);
    if (names_.contains(view.name))
      fail(ErrorKind::invalid_argument, "{} has an array {} already", name_, in_quotes(view.name));
    AddedArray added = adopt(view, format_);
    const auto kept = commit_->hooks.views.emplace(std::string(view.name), std::move(view)).first;
    try {
      if (!kept->second.may_repeat) distinct_.add(kept->second);
    } catch (...) {
      commit_->hooks.views.erase(kept);
      throw;
    }
    names_.insert(kept->first);
    return added;
  }

  void wait_for_devices() const {
    require_open();
    std::vector<Device> devices;
    for (const auto& [name, view] : commit_->hooks.views) {
      for (const ConstArraySpan& span : view.spans()) {
        const Device device = memory_of(span).device;
        if (std::ranges::count(devices, device) == 0) wait_for(devices.emplace_back(device));
      }
    }
  }

  Receipt commit(Stream after) {
    const std::shared_ptr<Commit> commit = close();
    const std::unique_ptr<ArrayWrite> write = prepare(*commit, after);
    return commit->writer.conclude(Call::commit, [&] {
      wait_for(after);
      OrderedWrite(Stream{}).require_no_failed_read();
      return write->run();
    });
  }

  Request commit_async(Stream after) {
    const std::shared_ptr<Commit> commit = close();
    Request request = commit->writer.submit(after, prepare(*commit, after));
    for (const auto& [name, view] : std::exchange(commit->hooks.views, {}))
      request.keep_alive(view.owner);
    if (commit->writer.group().size() == 1) return request;
    request.conclude_by([commit](const std::function<Receipt()>& own) {
      try {
        if (!commit->outcome) commit->outcome = commit->writer.conclude(Call::wait, own);
      } catch (const Error& error) {
        commit->outcome = error;
      }
      if (const auto* error = std::get_if<Error>(&*commit->outcome)) throw deep_copy_of(*error);
      return std::get<Receipt>(*commit->outcome);
    });
    return request;
  }

  void discard() {
    if (commit_) (void)close();
    created_.reset();
  }

  void require_open() const {
    if (!commit_) fail(ErrorKind::invalid_argument, "{} has been committed or discarded", name_);
  }

  LocalAttributes attributes;

 private:
  void close_settings() noexcept {
    for (const auto& [name, view] : commit_->hooks.views) view.settings->is_closed = true;
  }

  /// Closes the writer for good, whether or not the write then succeeds.
  std::shared_ptr<Commit> close() {
    require_open();
    close_settings();
    return std::move(commit_);
  }

  std::unique_ptr<ArrayWrite> prepare(Commit& commit, Stream after) {
    CollectiveWriter::Save save{
        commit.hooks, commit.hooks.file, attributes, {}, std::move(created_)};
    // Otherwise an earlier save could finish later and overwrite this one.
    await_saves_of(save.file);
    commit.writer.begin(Call::commit);
    return commit.writer.prepare(after, std::move(save));
  }

  std::string name_;
  Format format_;
  std::shared_ptr<Commit> commit_;
  std::unique_ptr<SingleWriterFile> created_;
  ArrayNames names_;
  DistinctViews distinct_;
  int exceptions_at_opening_ = std::uncaught_exceptions();
};

SpanWriter::SpanWriter(Ranks ranks, const std::string& name, const Options& options, Naming naming)
    : state_(translate_exceptions(
          [&] { return std::make_unique<State>(std::move(ranks), name, options, naming); })) {}
SpanWriter::SpanWriter(SpanWriter&& other) noexcept = default;
SpanWriter::~SpanWriter() = default;

AddedArray SpanWriter::add_named(NamedSpan array) {
  return translate_exceptions([&] { return state_->add(std::move(array)); });
}

void SpanWriter::set_value(const std::string& name, const Attributes::Value& value) {
  state_->require_open();
  state_->attributes.set(name, value);
}

Receipt SpanWriter::commit() {
  state_->wait_for_devices();
  return commit(Stream{});
}

Receipt SpanWriter::commit(Stream after) {
  return translate_exceptions([&] { return state_->commit(after); });
}

Request SpanWriter::commit_async(Stream after) {
  return translate_exceptions([&] { return state_->commit_async(after); });
}

void SpanWriter::discard() { state_->discard(); }

}  // namespace sluice
