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

/// The checkpoints in a folder. A file has its name only once it is complete and durable.
class CheckpointFolder {
 public:
  CheckpointFolder(const std::string& name, unsigned keep);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::filesystem::path file_of(std::uint64_t step) const;
  /// Waits for the checkpoints that this process is still saving there.
  void await_saves() const;
  /// Has a network file system forget which names it has not found there.
  void refresh() const;
  /// Of the checkpoints that are there now, in ascending order.
  [[nodiscard]] std::vector<std::uint64_t> steps_of_files() const;

  // The rest is for rank 0.

  void create();
  /// Of all that has a checkpoint's name, the newest first. Throws if this job has saved here, and
  /// another has taken the folder since.
  [[nodiscard]] std::vector<std::uint64_t> steps_to_restore();

  /// Takes the folder for this job, and decides what a checkpoint of this step outdates.
  /// Throws if `restore` would prefer a checkpoint that is there, or if another job has saved one
  /// that this job has not seen.
  [[nodiscard]] std::vector<Retention::Outgoing> plan_save(std::uint64_t step,
                                                           std::span<const PlannedArray> arrays);

  /// `version` is that of the file before it was read, or the one that it was given.
  void note_saved(std::uint64_t step, FileVersion version, const std::string& data_folder);
  void note_restored(std::uint64_t step, FileVersion version);
  void note_damage(std::uint64_t step, FileVersion version);
  /// Whether the last restore was of a step that the program chose. The next save then sets the
  /// later checkpoints aside.
  void note_going_back(bool goes_back) { goes_back_ = goes_back; }

 private:
  enum class Kind {
    own,
    /// Another program's file, or a checkpoint that another program has had open for writing.
    foreign,
    damaged,
  };
  struct Known {
    FileVersion version;
    std::optional<Kind> kind{};
    bool is_verified = false;
    std::string data_folder{};
  };

  [[nodiscard]] std::vector<std::uint64_t> steps() const;
  /// Null if the name is not that of a regular file.
  [[nodiscard]] Known* look_at(std::uint64_t step);
  [[nodiscard]] Kind kind_of(std::uint64_t step, Known& known) const;
  void require_none_later_than(std::uint64_t step, const std::vector<std::uint64_t>& held);
  void require_none_unseen(const std::vector<std::uint64_t>& held);
  [[nodiscard]] bool has_only(std::uint64_t step, std::span<const PlannedArray> arrays) const;
  void remove_leftovers() const;

  std::filesystem::path path_;
  unsigned keep_;
  std::map<std::uint64_t, Known> known_;
  /// The steps that were there at the start or at the last restore or save, and the one that this
  /// job has last restored or saved.
  std::vector<std::uint64_t> seen_;
  std::uint64_t reached_ = 0;
  bool goes_back_ = false;
  /// From the first save on.
  PerProcess<std::shared_ptr<FolderLock>> lock_;
};

/// Whether the name is a regular file or a link to one. A dangling link or a folder is passed over.
[[nodiscard]] bool may_be_a_checkpoint(const std::filesystem::path& file);

}  // namespace sluice::detail
