#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <vector>

#include "base/process.hpp"
#include "checkpoints/retention.hpp"
#include "formats/file_layout.hpp"
#include "writers/folder_lock.hpp"

namespace sluice::detail {

/// The checkpoints in a folder. A file gets its final name only once it is complete and durable.
class CheckpointFolder {
 public:
  CheckpointFolder(const std::string& name, unsigned keep);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::filesystem::path file_of(std::uint64_t step) const;
  /// Waits for the checkpoints that this process is still saving there.
  void await_saves() const;
  /// Makes a network file system revalidate its cached lookups in the folder.
  void refresh() const;
  /// The steps of the checkpoints that exist now, in ascending order.
  [[nodiscard]] std::vector<std::uint64_t> steps_of_files() const;

  // The remaining functions are for rank 0 only.

  void create();
  /// The steps of all entries with a checkpoint's name, newest first. Throws if this job has saved
  /// here and another job has taken the folder since.
  [[nodiscard]] std::vector<std::uint64_t> steps_to_restore();

  /// Locks the folder for this job, and returns the checkpoints that a save of this step makes
  /// obsolete. Throws if `restore` would prefer an existing checkpoint to the new one, or if
  /// another job has saved a checkpoint that this job has not seen.
  [[nodiscard]] std::vector<Retention::Outgoing> plan_save(std::uint64_t step,
                                                           std::span<const PlannedArray> arrays);

  /// These record what is known of a checkpoint. `version` is the file's version from before it was
  /// read, or the version that a save gave it.
  void note_saved(std::uint64_t step, FileVersion version, const std::string& data_folder);
  void note_restored(std::uint64_t step, FileVersion version);
  void note_damage(std::uint64_t step, FileVersion version);
  /// Records whether the last restore was of a step that the program chose. If so, the next save
  /// sets the later checkpoints aside.
  void note_going_back(bool goes_back) { goes_back_ = goes_back; }

 private:
  enum class Kind {
    own,
    /// Another program's file, or a checkpoint that another program has opened for writing.
    foreign,
    damaged,
  };
  struct FileState {
    FileVersion version;
    std::optional<Kind> kind{};
    bool is_verified = false;
    std::string data_folder{};
  };

  [[nodiscard]] std::vector<std::uint64_t> steps() const;
  /// What is known of a step's file, or null if that name is not a regular file.
  [[nodiscard]] FileState* state_of(std::uint64_t step);
  [[nodiscard]] Kind kind_of(std::uint64_t step, FileState& known) const;
  void require_none_later_than(std::uint64_t step, const std::vector<std::uint64_t>& held);
  void require_none_unseen(const std::vector<std::uint64_t>& held);
  [[nodiscard]] bool has_only(std::uint64_t step, std::span<const PlannedArray> arrays) const;
  void remove_leftovers() const;

  std::filesystem::path path_;
  unsigned keep_;
  std::map<std::uint64_t, FileState> known_;
  /// The steps that existed at construction or at the last restore or save, and the step that this
  /// job last restored or saved.
  std::vector<std::uint64_t> seen_;
  std::uint64_t reached_ = 0;
  bool goes_back_ = false;
  /// Held from the first save on.
  PerProcess<std::shared_ptr<FolderLock>> lock_;
};

/// Whether the name is a regular file or a link to one. A restore skips a dangling link or a
/// folder.
[[nodiscard]] bool may_be_a_checkpoint(const std::filesystem::path& file);

}  // namespace sluice::detail
