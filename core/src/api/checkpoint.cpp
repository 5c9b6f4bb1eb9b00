#include <sluice/saving.hpp>

#include "arrays/array_read.hpp"
#include "arrays/checkpoint_folder.hpp"
#include "arrays/joint_plan.hpp"
#include "arrays/shared_file.hpp"
#include "arrays/snapshot.hpp"
#include "formats/formats.hpp"
#include "schedule/scheduler.hpp"

namespace sluice::detail {
namespace {

class OwnCheckpoint final : public NewFile {
 public:
  OwnCheckpoint(CheckpointFolder folder, std::uint64_t step)
      : NewFile(folder.file_of(step)), folder_(std::move(folder)), step_(step) {}

  void publish() override {
    NewFile::publish();
    folder_.remove_outdated(step_);
  }

 private:
  CheckpointFolder folder_;
  std::uint64_t step_;
};

/// Anything else, such as a lack of memory or another shape, would hit an older one just as well.
bool is_damage(const Error& error) {
  return error.kind() == ErrorKind::wrong_bytes || error.kind() == ErrorKind::out_of_range ||
         (error.kind() == ErrorKind::io && error.system_error() == EIO);
}

}  // namespace

struct SharedCheckpoint final : Destination {
  SharedCheckpoint(SharedFile shared, CheckpointFolder folder, std::uint64_t step)
      : file(std::move(shared)), folder(std::move(folder)), step(step) {}

  Storage open(std::uint64_t /*size*/) override { return file.storage(); }
  void publish() override {
    if (file.finish_own_part()) complete();
  }
  void complete() const {
    file.put_in_place();
    folder.remove_outdated(step);
  }

  SharedFile file;
  CheckpointFolder folder;
  std::uint64_t step;
};

class SpanCheckpoint::State {
 public:
  State(const std::string& folder, Ranks ranks, const CheckpointOptions& options)
      : group_(std::move(ranks)), options_(options), folder_(folder, options.keep) {
    require_hdf5();
    require_valid(options.transfer);
    require_path_for_tiles(options.transfer, "a checkpoint");
    (void)group_.from_leader([this] {
      folder_.create();
      return Words();
    });
  }

  void add(NamedSpan view) {
    require_writable(Format::hdf5, whole_array_of(view), numbers_);
    const auto [place, is_new] = numbers_.try_emplace(view.name, views_.size());
    if (is_new) return views_.push_back(std::move(view));
    views_[place->second] = std::move(view);
  }

  void save(Stream stream, std::uint64_t step) {
    (void)wait();
    JointPlan plan(group_, views_, step);
    try {
      const bool has_snapshot = options_.snapshot != Snapshot::none;
      group_.agree([&] {
        if (group_.leads()) folder_.require_none_later_than(step);
        if (has_snapshot) plan.own = snapshot_.take(stream, plan.own);
      });
      start_write(stream, plan, step);
      if (!has_snapshot) (void)wait();
    } catch (...) {
      // The next snapshot must not meet the copies of this one.
      if (stream.backend != Backend::host)
        release_on(Device::of(stream), [&](Runtime&) { wait_for(stream); });
      throw;
    }
  }

  Receipt wait() {
    if (!saving_) return saved_;
    const std::unique_ptr<Saving> saving = std::move(saving_);
    saved_ = {};
    try {
      group_.agree([&] { saved_ = saving->request.wait(); });
      // On a network file system it may be that no rank has seen the marks of all others.
      group_.agree([&] {
        if (saving->shared && group_.leads()) saving->shared->complete();
      });
    } catch (const Error&) {
      if (saving->shared && group_.leads()) saving->shared->file.abandon();
      throw;
    }
    folder_.note_saved(saving->step);
    return saved_;
  }

  std::optional<std::uint64_t> restore() {
    (void)wait();
    passed_over.clear();
    for (const std::uint64_t step : group_.from_leader([this] { return folder_.steps(); })) {
      try {
        return restore_from(step);
      } catch (const Error& error) {
        if (!passed_over.empty() && error.kind() == ErrorKind::invalid_argument) {
          // This kind would say that no View has changed.
          fail(ErrorKind::wrong_bytes, "{}, and an older checkpoint does not fit: {}",
               passed_over.front(), error.what());
        }
        if (!is_damage(error)) throw;
        folder_.note_damage(step);
        passed_over.emplace_back(error.what());
        if (group_.leads()) report_unseen("passing over a checkpoint: " + passed_over.back());
      }
    }
    if (passed_over.empty()) return std::nullopt;
    fail(ErrorKind::wrong_bytes, "no checkpoint in {} is whole; the newest: {}",
         folder_.path().string(), passed_over.front());
  }

  Attributes attributes;
  std::vector<std::string> passed_over;
  Receipt restored;

 private:
  struct Saving {
    std::uint64_t step;
    Descriptor in_use{};
    std::optional<SharedCheckpoint> shared{};
    Request request{};
  };

  void start_write(Stream stream, JointPlan& plan, std::uint64_t step) {
    auto saving = std::make_unique<Saving>(Saving{step});
    FileFrame frame;
    group_.agree([&] {
      if (!group_.leads()) return;
      Attributes with_step = attributes;
      with_step.set(step_attribute, step);
      frame = lay_out(Format::hdf5, plan.arrays, with_step);
    });
    std::unique_ptr<Destination> destination;
    if (plan.ranks > 1 && !plan.arrays.empty()) {
      share_file(*saving, plan, frame);
      destination = std::make_unique<SharedCheckpoint>(*saving->shared);
    } else if (group_.leads()) {
      destination = std::make_unique<OwnCheckpoint>(folder_, step);
    }
    try {
      group_.agree([&] {
        if (!destination) return;
        auto write = std::make_unique<ArrayWrite>(std::move(destination), std::move(frame),
                                                  options_.transfer);
        for (std::size_t index = 0; index < plan.arrays.size(); ++index)
          write->add(plan.arrays[index], plan.arrays[index].boxes[group_.rank()], plan.own[index]);
        saving->request = Request(schedule(stream, std::move(write)));
      });
    } catch (const Error&) {
      saving->request.cancel();
      if (saving->shared && group_.leads()) saving->shared->file.abandon();
      throw;
    }
    saving_ = std::move(saving);
  }

  void share_file(Saving& saving, JointPlan& plan, const FileFrame& frame) const {
    const std::filesystem::path name = folder_.file_of(saving.step);
    // The place of the marks, the length of the hidden name and its letters, and those of the
    // boxes.
    const Words told = group_.from_leader([&] {
      const std::filesystem::path hidden = folder_.hidden_name_for(saving.step);
      const std::string letters = hidden.filename();
      Words words{frame.marks_offset, letters.size()};
      words.insert(words.end(), letters.begin(), letters.end());
      std::ranges::copy(plan.places(), std::back_inserter(words));
      saving.in_use = SharedFile::create(hidden, name, frame.size);
      return words;
    });
    const auto letters = std::span(told).subspan(2, told[1]);
    const std::filesystem::path hidden =
        folder_.path() / std::string(letters.begin(), letters.end());
    plan.take_places(std::span(told).subspan(2 + letters.size()));
    try {
      group_.agree([&] {
        saving.shared.emplace(SharedFile(hidden, name, {told[0], plan.ranks}, group_.rank()),
                              folder_, saving.step);
      });
    } catch (const Error&) {
      if (group_.leads()) unlink(hidden.c_str());
      throw;
    }
  }

  std::uint64_t restore_from(std::uint64_t step) {
    std::optional<ArrayFile> file;
    // A name that is not listed has its description only while somebody holds it.
    std::vector<ArrayPart> parts;
    std::optional<ArrayRead> read;
    std::string unchecked;
    // No rank changes a View unless all of them can.
    group_.agree([&] {
      file.emplace(folder_.file_of(step));
      for (const NamedSpan& view : views_) {
        const StoredArray stored = (*file)[view.name];
        stored.description()->require_readable();
        if (view.placement && view.placement->shape != stored.shape()) {
          fail(ErrorKind::invalid_argument, "{} has the shape {}, but the ranks have {}",
               stored.description()->title(), shape_text(stored.shape()),
               shape_text(view.placement->shape));
        }
        if (!stored.is_checksummed() && stored.description()->cells().count() > 0)
          unchecked = stored.description()->title();
        parts.push_back({view.memory, view.placement ? stored.at(view.placement->start) : stored});
      }
      read.emplace(parts, options_.transfer);
      if (file->attributes().contains(step_attribute))
        step = file->get<std::uint64_t>(step_attribute);
    });
    group_.agree([&] { restored = read->run(); });
    if (!unchecked.empty() && group_.leads())
      report_unseen(fmt::format("{} has no checksums, and was restored unchecked", unchecked));
    for (const auto& entry : file->attributes().all())
      std::visit([&](const auto& value) { attributes.set(entry.first, value); }, entry.second);
    return step;
  }

  RankGroup group_;
  CheckpointOptions options_;
  CheckpointFolder folder_;
  std::vector<NamedSpan> views_;
  ArrayNumbers numbers_;
  SnapshotMemory snapshot_{options_.snapshot};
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

void SpanCheckpoint::add(NamedSpan array) { state_->add(std::move(array)); }
Attributes& SpanCheckpoint::attributes() const { return state_->attributes; }

void SpanCheckpoint::save(Stream stream, std::uint64_t step) {
  with_own_errors([&] { state_->save(stream, step); });
}

Receipt SpanCheckpoint::wait() { return state_->wait(); }

std::optional<std::uint64_t> SpanCheckpoint::restore() {
  return with_own_errors([&] { return state_->restore(); });
}

const std::vector<std::string>& SpanCheckpoint::passed_over() const { return state_->passed_over; }
const Receipt& SpanCheckpoint::restored() const { return state_->restored; }

}  // namespace sluice::detail
