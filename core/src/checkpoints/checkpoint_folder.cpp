#include "checkpoints/checkpoint_folder.hpp"

#include <algorithm>

#include "drive/partial_files.hpp"
#include "formats/formats.hpp"
#include "schedule/background_writes.hpp"
#include "writers/array_settings.hpp"
#include "writers/step_files.hpp"

namespace sluice::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view step_prefix = "step-";

std::string name_of(std::uint64_t step) { return step_file_name(step_prefix, step); }

/// The folder of the checkpoint's data files. Empty unless there is one and Sluice has named it for
/// this checkpoint.
std::string data_folder_in(const FileContents& contents, const fs::path& file) {
  for (const auto& [name, array] : contents.arrays()) {
    for (const BoxSource& source : array->sources) {
      std::string folder = fs::path(source.file).parent_path();
      const std::size_t token = folder.size() - std::min(folder.size(), SharedFile::token_letters);
      if (folder == SharedFile::data_folder_of(file, folder.substr(token))) return folder;
    }
  }
  return "";
}

}  // namespace

CheckpointFolder::CheckpointFolder(const std::string& name, unsigned keep) : keep_(keep) {
  if (name.empty() || name.find('\0') != std::string::npos)
    fail(ErrorKind::invalid_argument,
         "the name of a checkpoint's folder is empty or has a null byte");
  if (keep == 0) fail(ErrorKind::invalid_argument, "keep is 0; at least one checkpoint must stay");
  path_ = fs::absolute(name);
}

void CheckpointFolder::create() {
  create_durably(path_);
  seen_ = steps();
}

fs::path CheckpointFolder::file_of(std::uint64_t step) const { return path_ / name_of(step); }

void CheckpointFolder::await_saves() const { await_saves_in(path_, step_prefix); }

void CheckpointFolder::refresh() const { refresh_folder(path_); }

std::vector<std::uint64_t> CheckpointFolder::steps() const {
  const std::set<std::uint64_t> found = steps_in(path_, step_prefix);
  return {found.rbegin(), found.rend()};
}

std::vector<std::uint64_t> CheckpointFolder::steps_of_files() const {
  await_saves();
  std::vector<std::uint64_t> found;
  std::ranges::copy_if(steps_in(path_, step_prefix), std::back_inserter(found),
                       [this](std::uint64_t step) { return may_be_a_checkpoint(file_of(step)); });
  return found;
}

std::vector<std::uint64_t> CheckpointFolder::steps_to_restore() {
  if (*lock_) (*lock_)->require_not_lost();
  return seen_ = steps();
}

// This job holds the lock, so any unfinished checkpoint is from a killed job, on whichever machine
// that job ran.
void CheckpointFolder::remove_leftovers() const {
  for (const fs::path& entry : fs::directory_iterator(path_)) {
    const std::string name = entry.filename();
    const auto destination = destination_of_partial(name);
    const bool is_partial_checkpoint =
        destination &&
        (destination->empty() ? !is_in_use(entry) : destination->starts_with(step_prefix));
    if (is_partial_checkpoint) unlink(entry.c_str());
  }
  SharedFile::remove_all(path_, hidden_checkpoint_prefix);
}

CheckpointFolder::FileState* CheckpointFolder::state_of(std::uint64_t step) {
  const auto known = known_.find(step);
  if (known != known_.end() && known->second.version.is_still_that_of(file_of(step)))
    return &known->second;
  const auto version = FileVersion::of(file_of(step));
  return version ? &(known_[step] = {*version}) : nullptr;
}

CheckpointFolder::Kind CheckpointFolder::kind_of(std::uint64_t step, FileState& known) const {
  if (known.kind) return *known.kind;
  try {
    const Contents contents = describe(file_of(step));
    const bool is_own =
        contents->is_sealed() && contents->attributes().contains(step_attribute) &&
        contents->attributes().get<std::string>(step_attribute) == std::to_string(step);
    if (is_own) known.data_folder = data_folder_in(*contents, file_of(step));
    return *(known.kind = is_own ? Kind::own : Kind::foreign);
  } catch (const Error& error) {
    // Do not remember any other error, which may be transient. It is no reason to fail the save
    // either.
    if (error.kind() == ErrorKind::wrong_bytes) known.kind = Kind::foreign;
    return Kind::foreign;
  }
}

void CheckpointFolder::require_none_later_than(std::uint64_t step,
                                               const std::vector<std::uint64_t>& held) {
  for (const std::uint64_t later : held) {
    if (later <= step) return;
    const FileState* known = state_of(later);
    const bool is_passed_over =
        known != nullptr ? known->kind == Kind::damaged : !may_be_a_checkpoint(file_of(later));
    if (is_passed_over) continue;
    if (goes_back_) {
      set_aside(file_of(later), OldName::removed, "the job has gone back to an earlier step");
      continue;
    }
    fail(ErrorKind::invalid_argument,
         "cannot save step {}, since {} is later; restore that, move it out of the folder, or use "
         "another folder",
         step, file_of(later).string());
  }
}

// The lock cannot reveal a job that has already ended, or another `Checkpoint` in this process.
void CheckpointFolder::require_none_unseen(const std::vector<std::uint64_t>& held) {
  for (const std::uint64_t step : held) {
    if (step < reached_ || std::ranges::binary_search(seen_, step, std::greater<>())) continue;
    FileState* known = state_of(step);
    if (known == nullptr || kind_of(step, *known) != Kind::own) continue;
    throw Error(ErrorKind::unavailable,
                fmt::format("another job has saved {} while this one ran; restore that, or give "
                            "each Checkpoint a folder of its own",
                            file_of(step).string()),
                EBUSY);
  }
}

bool CheckpointFolder::has_only(std::uint64_t step, std::span<const PlannedArray> arrays) const {
  const Contents old = describe(file_of(step));
  const auto is_in_old = [&](const PlannedArray& array) {
    const auto found = old->find(array.name);
    return found && found->type == array.type && found->shape == array.shape;
  };
  return std::ranges::count_if(arrays, is_in_old) == std::ssize(old->arrays());
}

std::vector<Retention::Outgoing> CheckpointFolder::plan_save(std::uint64_t step,
                                                             std::span<const PlannedArray> arrays) {
  if (!*lock_) *lock_ = FolderLock::of(path_ / ".sluice-lock", "saves checkpoints");
  (*lock_)->hold([this] { remove_leftovers(); });
  const std::vector<std::uint64_t> held = steps();
  std::erase_if(known_, [&](const auto& entry) {
    return !std::ranges::binary_search(held, entry.first, std::greater<>());
  });
  require_none_unseen(held);
  require_none_later_than(step, held);
  seen_ = held;
  if (const auto place = std::ranges::lower_bound(seen_, step, std::greater<>());
      place == seen_.end() || *place != step)
    seen_.insert(place, step);
  else if (!may_be_a_checkpoint(file_of(step)))
    set_aside(file_of(step), OldName::removed, "it is no file, and no link to one");
  std::vector<Retention::Outgoing> outgoing;
  unsigned kept = 1;
  for (const std::uint64_t old : held) {
    // A job that keeps all of its checkpoints need not examine them.
    if (old > step || (old < step && held.size() < keep_)) continue;
    FileState* known = state_of(old);
    if (known == nullptr || kind_of(old, *known) != Kind::own) continue;
    // Do not overwrite a checkpoint that has arrays which this save lacks: it may be another
    // program's.
    if (old == step && !known->is_verified && !has_only(old, arrays)) continue;
    if (old < step && kept < keep_)
      ++kept;
    else
      outgoing.push_back({name_of(old), known->version, known->is_verified, known->data_folder});
  }
  return outgoing;
}

void CheckpointFolder::note_saved(std::uint64_t step, FileVersion version,
                                  const std::string& data_folder) {
  known_[step] = {version, Kind::own, true, data_folder};
  goes_back_ = false;
  reached_ = step;
}

void CheckpointFolder::note_restored(std::uint64_t step, FileVersion version) {
  known_[step] = {version, std::nullopt, true};
  reached_ = step;
}

void CheckpointFolder::note_damage(std::uint64_t step, FileVersion version) {
  known_[step] = {version, Kind::damaged};
}

bool may_be_a_checkpoint(const fs::path& file) {
  std::error_code error;
  const fs::file_type type = fs::status(file, error).type();
  // A file that cannot be examined may well be the newest checkpoint, so do not skip it.
  return type == fs::file_type::regular || (type == fs::file_type::none && error.value() != ELOOP);
}

}  // namespace sluice::detail
