#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <vector>

namespace sluice::detail {

/// The checkpoints in a folder. A file has its name only once it is whole and durable.
class CheckpointFolder {
 public:
  CheckpointFolder(const std::string& name, unsigned keep);

  void create() const;
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::filesystem::path file_of(std::uint64_t step) const;
  /// A fresh one, for a file that several ranks fill.
  [[nodiscard]] std::filesystem::path hidden_name_for(std::uint64_t step) const;
  /// The newest first.
  [[nodiscard]] std::vector<std::uint64_t> steps() const;

  /// A damaged one does not count towards those that are kept.
  void note_damage(std::uint64_t step) { damaged_.insert(step); }
  void note_saved(std::uint64_t step) { damaged_.erase(step); }
  /// Throws if `restore` would prefer a checkpoint that is there to one of this step.
  void require_none_later_than(std::uint64_t step) const;
  /// That of `step` has just become durable.
  void remove_outdated(std::uint64_t step) const noexcept;

 private:
  std::filesystem::path path_;
  unsigned keep_;
  std::set<std::uint64_t> damaged_;
};

}  // namespace sluice::detail
