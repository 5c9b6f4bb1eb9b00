#include <sluice/saving.hpp>

#include "checkpoints/checkpoint_folder.hpp"
#include "checkpoints/collective_restore.hpp"
#include "writers/added_views.hpp"
#include "writers/collective_writer.hpp"

namespace sluice {

using namespace detail;

namespace {

using Call = RankGroup::Call;

/// Whether an error means that this checkpoint is damaged. Any other error, such as a lack of
/// memory or a different shape, would affect an older checkpoint too.
bool is_damage(const Error& error) {
  return error.kind() == ErrorKind::wrong_bytes || error.kind() == ErrorKind::out_of_range ||
         (error.kind() == ErrorKind::io && error.system_error() == EIO);
}

const CheckpointOptions& checked(const CheckpointOptions& options) {
  require_hdf5();
  detail::require_valid(options.transfer);
  return options;
}

}  // namespace

class SpanCheckpoint::State final : SaveHooks {
 public:
  State(const std::string& folder, Ranks ranks, const CheckpointOptions& options)
      : options_(checked(options)),
        folder_(folder, options.keep),
        writer_(std::move(ranks),
                {Format::hdf5, options.snapshot, options.transfer, options.files, true},
                [this] { folder_.create(); }) {}

  void save(Stream stream, std::uint64_t step) {
    begin(Call::save);
    step_ = step;
    writer_.start(stream, {*this, folder_.file_of(step), attributes, step});
  }

  Receipt wait() { return writer_.wait(); }

  std::optional<std::uint64_t> restore(Stream after, std::optional<std::uint64_t> step,
                                       const Preview& preview) {
    // A running job may remove the newest checkpoint while this job reads it, so the restore
    // retries with a new listing.
    constexpr int max_listings = 100;
    wait_for(after);
    translate_exceptions([&] { begin(Call::restore); });
    const Preview then_wait = [&](const ArrayFile& file) {
      preview(file);
      wait_for(after);
    };
    for (int listings = 1;; ++listings) {
      thrown_by_preview_ = nullptr;
      try {
        return translate_exceptions(
            [&] { return restore_newest(step, preview ? then_wait : preview); });
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::replaced && listings < max_listings) continue;
        if (thrown_by_preview_) std::rethrow_exception(std::exchange(thrown_by_preview_, nullptr));
        throw;
      }
    }
  }

  [[nodiscard]] std::vector<std::uint64_t> steps() const { return folder_.steps_of_files(); }
  [[nodiscard]] bool compresses() const { return options_.compress; }

  RegisteredViews views;
  LocalAttributes attributes;
  std::vector<std::string> passed_over;
  Receipt restored;

 private:
  [[nodiscard]] std::vector<const NamedSpan*> arrays() override {
    return views.take_for(NamedSpan::Use::save);
  }
  void plan(const FileLayout& layout, std::span<Words> answers) override {
    const std::vector<Retention::Outgoing> outgoing = folder_.plan_save(step_, layout.arrays);
    version_ = FileVersion::for_new_file(0);
    Retention::share_out(folder_.file_of(step_), version_, outgoing, answers);
  }
  [[nodiscard]] std::string hidden_prefix() const override {
    return std::string(hidden_checkpoint_prefix);
  }
  [[nodiscard]] std::shared_ptr<Publication> publication(WordReader& words) override {
    return std::make_shared<Retention>(folder_.file_of(step_), words);
  }
  void note_saved(std::uint64_t size, const std::string& data_folder) override {
    folder_.note_saved(step_, {size, version_.nanoseconds}, data_folder);
  }

  void begin(Call call) {
    if (is_previewing_)
      fail(ErrorKind::invalid_argument, "the function that restore() takes cannot save or restore");
    folder_.await_saves();
    writer_.begin(call);
  }

  /// The steps to try, newest first. Views that cannot be restored are rejected even if the folder
  /// is empty, unless a preview may still replace them.
  Words candidates(std::optional<std::uint64_t> wanted, bool has_preview) {
    const Words own = wanted ? Words{*wanted} : Words();
    const auto ask = [&] {
      if (!has_preview) (void)views.take_for(NamedSpan::Use::restore);
      return Words(own);
    };
    return group_.exchange_with_root(ask, [&](auto questions, auto answers) {
      const auto text_of = [](const Words& step) {
        return step.empty() ? "the newest checkpoint" : fmt::format("step {}", step.front());
      };
      for (std::size_t rank = 0; rank < questions.size(); ++rank) {
        if (questions[rank] == own) continue;
        fail(ErrorKind::invalid_argument, "rank 0 restores {}, but rank {} restores {}",
             text_of(own), rank, text_of(questions[rank]));
      }
      const Words held = folder_.steps_to_restore();
      if (wanted && !may_be_a_checkpoint(folder_.file_of(*wanted))) {
        fail(ErrorKind::invalid_argument, "{} has no checkpoint of step {}",
             folder_.path().string(), *wanted);
      }
      std::ranges::fill(answers, wanted ? own : held);
    });
  }

  std::optional<std::uint64_t> restore_newest(std::optional<std::uint64_t> wanted,
                                              const Preview& preview) {
    passed_over.clear();
    std::optional<std::string> newest_damage;
    for (const std::uint64_t step : candidates(wanted, preview != nullptr)) {
      const std::filesystem::path name = folder_.file_of(step);
      const auto version = group_.is_root() ? FileVersion::of(name) : std::nullopt;
      try {
        const std::uint64_t stored_step = restore_from(step, version, preview);
        folder_.note_going_back(wanted.has_value());
        return stored_step;
      } catch (const Error& error) {
        const Words found = group_.from_root([&] {
          if (version ? !version->is_still_that_of(name) : !exists(symlink_status(name)))
            fail(ErrorKind::replaced, "{} has changed while it was being restored", name.string());
          return Words{may_be_a_checkpoint(name) ? 1U : 0U};
        });
        if (found.front() == 0) {
          pass_over(fmt::format("{} is no file, and no link to one", name.string()));
          continue;
        }
        if (newest_damage && error.kind() == ErrorKind::invalid_argument) {
          // Do not throw `invalid_argument`, which promises that no View has changed.
          fail(ErrorKind::wrong_bytes, "{}, and an older checkpoint does not fit: {}",
               *newest_damage, error.what());
        }
        if (!is_damage(error)) throw;
        if (version) folder_.note_damage(step, *version);
        if (wanted) throw;
        newest_damage = newest_damage.value_or(error.what());
        pass_over(error.what());
      }
    }
    if (!newest_damage) return std::nullopt;
    fail(ErrorKind::wrong_bytes, "no checkpoint in {} is intact; the newest: {}",
         folder_.path().string(), *newest_damage);
  }

  void pass_over(const std::string& why) {
    passed_over.push_back(why);
    if (group_.is_root()) print_warning("passing over a checkpoint: " + why);
  }

  void run_preview(const Preview& preview, const ArrayFile& file) {
    views.note_tried();
    is_previewing_ = true;
    std::exception_ptr thrown;
    try {
      preview(file);
    } catch (const Error&) {
      thrown = std::current_exception();
    } catch (const std::exception& error) {
      thrown_by_preview_ = std::current_exception();
      thrown = std::make_exception_ptr(Error(ErrorKind::runtime, error.what()));
    } catch (...) {
      thrown_by_preview_ = std::current_exception();
      thrown = std::make_exception_ptr(
          Error(ErrorKind::runtime, "the function that restore() takes has thrown"));
    }
    is_previewing_ = false;
    if (thrown) std::rethrow_exception(thrown);
  }

  std::uint64_t restore_from(std::uint64_t step, const std::optional<FileVersion>& version,
                             const Preview& preview) {
    CollectiveRestore collective(group_, folder_.file_of(step), options_,
                                 [this] { folder_.refresh(); });
    std::uint64_t stored_step = step;
    restored = collective.read([&] {
      if (preview) run_preview(preview, collective.file());
      if (collective.file().attributes().contains(step_attribute))
        stored_step = collective.file().get<std::uint64_t>(step_attribute);
      return views.take_for(NamedSpan::Use::restore);
    });
    views.note_restored();
    if (group_.is_root() && views.empty() && !collective.file().arrays().empty()) {
      print_warning(fmt::format("restore has read no array from {}, because none was added before",
                                folder_.file_of(step).string()));
    }
    if (version && collective.has_read_all()) folder_.note_restored(step, *version);
    for (const auto& [name, value] : collective.file().attributes().all()) {
      attributes.values.set(name, value);
      attributes.fresh.erase(name);
    }
    return stored_step;
  }

  CheckpointOptions options_;
  CheckpointFolder folder_;
  bool is_previewing_ = false;
  /// An exception other than `Error` that the preview function has thrown on this rank.
  std::exception_ptr thrown_by_preview_;
  /// The step and file version of the last save.
  std::uint64_t step_ = 0;
  FileVersion version_;
  /// Declared after everything that a write uses, since its destructor waits for the write.
  CollectiveWriter writer_;
  const RankGroup& group_ = writer_.group();
};

SpanCheckpoint::SpanCheckpoint(Ranks ranks, const std::string& folder,
                               const CheckpointOptions& options)
    : state_(translate_exceptions(
          [&] { return std::make_unique<State>(folder, std::move(ranks), options); })) {}
SpanCheckpoint::SpanCheckpoint(SpanCheckpoint&& other) noexcept = default;
SpanCheckpoint::~SpanCheckpoint() = default;

AddedArray SpanCheckpoint::add_named(NamedSpan array) {
  AddedArray added = adopt(array, std::nullopt);
  array.settings->is_compressed = state_->compresses();
  state_->views.add(std::move(array));
  return added;
}

void SpanCheckpoint::remove(const std::string& name) {
  if (!state_->views.remove(name))
    fail(ErrorKind::invalid_argument, "the checkpoint has no array {}", in_quotes(name));
}

void SpanCheckpoint::set_value(const std::string& name, const Attributes::Value& value) {
  state_->attributes.set_beside_step("a checkpoint", name, value);
}

const Attributes& SpanCheckpoint::attributes() const { return state_->attributes.values; }

void SpanCheckpoint::save(Stream stream, std::uint64_t step) {
  translate_exceptions([&] { state_->save(stream, step); });
}

Receipt SpanCheckpoint::wait() { return state_->wait(); }

std::optional<std::uint64_t> SpanCheckpoint::restore(Stream after, const Preview& preview) {
  return state_->restore(after, std::nullopt, preview);
}

std::uint64_t SpanCheckpoint::restore(Stream after, std::uint64_t step, const Preview& preview) {
  return state_->restore(after, step, preview).value();
}

std::vector<std::uint64_t> SpanCheckpoint::steps() const {
  return translate_exceptions([&] { return state_->steps(); });
}

const std::vector<std::string>& SpanCheckpoint::passed_over() const { return state_->passed_over; }
const Receipt& SpanCheckpoint::restored() const { return state_->restored; }

}  // namespace sluice
