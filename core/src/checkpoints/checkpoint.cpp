#include <sluice/saving.hpp>

#include <sluice/buffer.hpp>

#include "arrays/array_read.hpp"
#include "arrays/array_settings.hpp"
#include "arrays/fit.hpp"
#include "checkpoints/checkpoint_file.hpp"
#include "checkpoints/checkpoint_folder.hpp"
#include "checkpoints/compressed_save.hpp"
#include "checkpoints/snapshot.hpp"
#include "schedule/scheduler.hpp"

namespace sluice {

using namespace detail;

namespace {

using Call = RankGroup::Call;

/// Anything else, such as a lack of memory or another shape, would hit an older one just as well.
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

class SpanCheckpoint::State {
 public:
  State(const std::string& folder, Ranks ranks, const CheckpointOptions& options)
      : options_(checked(options)),
        folder_(folder, options.keep),
        group_(std::move(ranks), [this] { folder_.create(); }) {}

  void save(Stream stream, std::uint64_t step) {
    begin(Call::save);
    JointPlan plan(group_, views, attributes, step, stream);
    auto saving = std::make_unique<Saving>(Saving{step});
    try {
      start_write(stream, plan, *saving);
    } catch (...) {
      saving->request.cancel();
      saving->request = {};
      if (!saving->hidden.empty()) SharedCheckpointFile::abandon(saving->hidden);
      // The next snapshot must not meet the copies of this one.
      if (stream.backend != Backend::host)
        release_on(Device::of(stream), [&](Runtime&) { wait_for(stream); });
      throw;
    }
    attributes.fresh.clear();
    saving_ = std::move(saving);
    if (options_.snapshot == Snapshot::none) (void)wait();
  }

  Receipt wait() {
    if (!saving_) return saved_;
    const std::unique_ptr<Saving> saving = std::move(saving_);
    saved_ = {};
    group_.enter(Call::wait);
    try {
      group_.agree([&] { saved_ = saving->request.wait(); });
    } catch (const Error&) {
      if (!saving->hidden.empty() && group_.leads()) SharedCheckpointFile::abandon(saving->hidden);
      throw;
    }
    if (group_.leads()) folder_.note_saved(saving->step, saving->version);
    return saved_;
  }

  std::optional<std::uint64_t> restore() {
    // A job that is running may remove the newest checkpoint while this one reads it.
    constexpr int most_listings = 100;
    begin(Call::restore);
    for (int listings = 1;; ++listings) {
      try {
        return restore_newest();
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::replaced || listings == most_listings) throw;
      }
    }
  }

  [[nodiscard]] bool compresses() const { return options_.compress; }

  CheckpointViews views;
  CheckpointAttributes attributes;
  std::vector<std::string> passed_over;
  Receipt restored;

 private:
  struct Saving {
    std::uint64_t step;
    FileVersion version{};
    /// If several ranks fill the file.
    std::filesystem::path hidden{};
    Request request{};
  };

  void begin(Call call) {
    (void)wait();
    folder_.await_saves();
    group_.enter(call);
  }

  void start_write(Stream stream, JointPlan& plan, Saving& saving) {
    const bool is_shared = group_.size() > 1;
    std::optional<CompressedSave> compressed;
    if (std::ranges::any_of(plan.arrays, &PlannedArray::has_chunks)) {
      compressed.emplace(group_, plan, stream,
                         options_.snapshot != Snapshot::none ? &chunk_snapshot_ : nullptr,
                         options_.transfer);
    }
    FileFrame frame;
    SnapshotMemory::Copies copies;
    const std::vector<Words> said = group_.gather([&] {
      // First, so that the GPU copies while the file is laid out.
      if (options_.snapshot != Snapshot::none)
        copies = snapshot_.take(stream, plan.arrays, plan.own);
      Words words;
      if (!group_.leads()) return words;
      Attributes with_step = attributes.values;
      with_step.set(step_attribute, saving.step);
      frame = lay_out_hdf5(plan.arrays, with_step, &layout_);
      if (compressed) words.push_back(compressed->finish_frame(frame, plan));
      const Retention retention = folder_.plan_save(saving.step, plan.arrays, frame.size);
      retention.append_to(words);
      if (!is_shared) return words;
      saving.hidden = folder_.hidden_name_for(saving.step);
      SharedCheckpointFile::create(saving.hidden, retention);
      append_text(words, saving.hidden.filename().string());
      plan.append_places(words);
      return words;
    });
    group_.agree([&] {
      WordReader told(said.front());
      const std::uint64_t chunks_offset = compressed ? told.next() : 0;
      Retention retention(folder_.file_of(saving.step), told);
      saving.version = retention.version();
      retention.open_unverified();
      std::unique_ptr<Destination> destination;
      if (is_shared) {
        saving.hidden = folder_.path() / told.text();
        destination = std::make_unique<SharedCheckpointFile>(saving.hidden, std::move(retention),
                                                             group_.rank(), group_.size());
        plan.take_places(told);
      } else {
        destination = std::make_unique<SoleCheckpointFile>(std::move(retention));
      }
      auto write =
          std::make_unique<ArrayWrite>(std::move(destination), std::move(frame), options_.transfer);
      write->follow(std::move(copies.encoded));
      copies.numbers.resize(plan.arrays.size());
      for (std::size_t index = 0; index < plan.arrays.size(); ++index) {
        const PlannedArray& array = plan.arrays[index];
        const StoredBox& stored = array.boxes[group_.rank()];
        if (stored.chunk_extents) continue;
        const std::optional<std::size_t> number = copies.numbers[index];
        number ? write->add_encoded(array, stored, plan.own[index], *number)
               : write->add(array, stored, plan.own[index]);
      }
      if (compressed) compressed->add_to(*write, plan, chunks_offset);
      saving.request = Request(schedule(stream, std::move(write)));
    });
  }

  std::optional<std::uint64_t> restore_newest() {
    passed_over.clear();
    std::optional<std::string> newest_damage;
    std::span<const NamedSpan> wanted;
    const std::vector<Words> listed = group_.gather([&] {
      wanted = views.take_for_use();
      if (!group_.leads()) return Words();
      return folder_.steps_to_restore();
    });
    for (const std::uint64_t step : listed.front()) {
      const std::filesystem::path name = folder_.file_of(step);
      const auto version = group_.leads() ? FileVersion::of(name) : std::nullopt;
      try {
        return restore_from(step, version, wanted);
      } catch (const Error& error) {
        const Words found = group_.from_leader([&] {
          if (version ? !version->is_still_that_of(name) : !exists(symlink_status(name)))
            fail(ErrorKind::replaced, "{} has changed while it was being restored", name.string());
          return Words{may_be_a_checkpoint(name) ? 1U : 0U};
        });
        if (found.front() == 0) {
          pass_over(fmt::format("{} is no file, and no link to one", name.string()));
          continue;
        }
        if (newest_damage && error.kind() == ErrorKind::invalid_argument) {
          // This kind would say that no View has changed.
          fail(ErrorKind::wrong_bytes, "{}, and an older checkpoint does not fit: {}",
               *newest_damage, error.what());
        }
        if (!is_damage(error)) throw;
        if (version) folder_.note_damage(step, *version);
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
    if (group_.leads()) report_unseen("passing over a checkpoint: " + why);
  }

  [[nodiscard]] ArrayPart part_for(const NamedSpan& view, const StoredArray& stored) const {
    const ArrayDescription& array = *stored.description();
    array.require_readable();
    if (view.placement && view.placement->shape != stored.shape()) {
      fail(ErrorKind::invalid_argument, "{} has the shape {}, but the ranks have {}", array.title(),
           shape_text(stored.shape()), shape_text(view.placement->shape));
    }
    if (!stored.is_checksummed() && array.box().count() > 0 && !options_.restore_unverified) {
      fail(ErrorKind::invalid_argument,
           "{} has no checksums, since another program has written it; set restore_unverified to "
           "take it, or move the file out of the folder",
           array.title());
    }
    const ConstArraySpan& memory = view.memory;
    // Only spans that can be written to are ever added.
    return {{memory.layout(), memory.type(), const_cast<void*>(memory.data()), memory.space()},
            view.placement ? stored.at(view.placement->start) : stored};
  }

  std::uint64_t restore_from(std::uint64_t step, const std::optional<FileVersion>& version,
                             std::span<const NamedSpan> wanted) {
    std::optional<ArrayFile> file;
    // A name that is not listed has its description only while somebody holds it.
    std::vector<ArrayPart> parts;
    std::optional<ArrayRead> read;
    std::uint64_t stored_step = step;
    // No rank changes a View unless all of them can.
    group_.agree([&] {
      if (!group_.leads()) folder_.refresh();
      file.emplace(folder_.file_of(step));
      for (const NamedSpan& view : wanted) parts.push_back(part_for(view, (*file)[view.name]));
      read.emplace(parts, options_.transfer);
      if (file->attributes().contains(step_attribute))
        stored_step = file->get<std::uint64_t>(step_attribute);
    });
    group_.agree([&] { restored = read->run(); });
    if (version && wanted.size() == file->arrays().size()) folder_.note_restored(step, *version);
    for (const auto& [name, value] : file->attributes().all()) {
      attributes.values.set(name, value);
      attributes.fresh.erase(name);
    }
    return stored_step;
  }

  CheckpointOptions options_;
  CheckpointFolder folder_;
  RankGroup group_;
  SnapshotMemory snapshot_{options_};
  ChunkSnapshot chunk_snapshot_{options_};
  KeptLayout layout_;
  Receipt saved_;
  /// Last, since its end waits for the write.
  std::unique_ptr<Saving> saving_;
};

SpanCheckpoint::SpanCheckpoint(const std::string& folder, Ranks ranks,
                               const CheckpointOptions& options)
    : state_(with_own_errors(
          [&] { return std::make_unique<State>(folder, std::move(ranks), options); })) {}
SpanCheckpoint::SpanCheckpoint(SpanCheckpoint&& other) noexcept = default;
SpanCheckpoint::~SpanCheckpoint() = default;

AddedArray SpanCheckpoint::add(NamedSpan array) {
  const ValueType type = array.memory.type();
  const auto settings = std::make_shared<ArraySettings>(
      ArraySettings{array.name, {type, type}, std::nullopt, state_->compresses()});
  array.settings = settings;
  if (!array.owner) {
    const ConstArraySpan& memory = array.memory;
    array.owner = buffer_around({memory.data(), memory.layout().reach(), memory.space()});
  }
  state_->views.add(std::move(array));
  return AddedArray(settings);
}

void SpanCheckpoint::remove(const std::string& name) { state_->views.remove(name); }

void SpanCheckpoint::set_value(const std::string& name, const Attributes::Value& value) {
  if (name == step_attribute)
    fail(ErrorKind::invalid_argument, "a checkpoint sets the attribute 'step' itself");
  require_hdf5_attribute(name, value);
  state_->attributes.values.set(name, value);
  state_->attributes.fresh.insert(name);
}

const Attributes& SpanCheckpoint::attributes() const { return state_->attributes.values; }

void SpanCheckpoint::save(Stream stream, std::uint64_t step) {
  with_own_errors([&] { state_->save(stream, step); });
}

Receipt SpanCheckpoint::wait() { return state_->wait(); }

std::optional<std::uint64_t> SpanCheckpoint::restore(Stream after) {
  wait_for(after);
  return with_own_errors([&] { return state_->restore(); });
}

const std::vector<std::string>& SpanCheckpoint::passed_over() const { return state_->passed_over; }
const Receipt& SpanCheckpoint::restored() const { return state_->restored; }

}  // namespace sluice
