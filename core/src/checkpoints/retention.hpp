#pragma once

#include <filesystem>
#include <variant>
#include <vector>

#include <sluice/array_file.hpp>
#include <sluice/error.hpp>

#include "drive/file_version.hpp"
#include "formats/words.hpp"
#include "writers/shared_file.hpp"

namespace sluice::detail {

enum class OldName { removed, kept };
/// Renames or links a file to a name such as `step-0000000040.set-aside-1.h5`, and prints a notice.
/// Several ranks may call this concurrently.
void set_aside(const std::filesystem::path& file, OldName old_name, std::string_view why);

inline constexpr std::string_view hidden_checkpoint_prefix = ".sluice-checkpoint-";

/// Decides what happens to the other files in the folder when a new checkpoint gets its final name.
/// Rank 0 makes the plan, and the rank that finishes last carries it out. Only intact checkpoints
/// are removed or overwritten.
class Retention final : public Publication {
 public:
  /// A checkpoint that the new one replaces or makes obsolete.
  struct Outgoing {
    std::string name;
    FileVersion version;
    /// Whether this job has saved or restored all values of the checkpoint.
    bool is_verified;
    /// Empty if the checkpoint has no data files.
    std::string data_folder{};
  };

  /// Called on rank 0. Appends the plan to each rank's words, with that rank's share of the boxes
  /// that still need verifying. The new file gets the modification time of `version`.
  static void share_out(const std::filesystem::path& file, FileVersion version,
                        std::span<const Outgoing> outgoing, std::span<Words> ranks);
  /// Reads the plan. Runs on each rank, on the caller's thread.
  Retention(std::filesystem::path file, WordReader& words);

  /// Verifies this rank's share, and sets aside a hard link to any checkpoint that fails.
  void prepare() override;
  /// Sets aside a hard link to any unexpected file that has the new file's name.
  void before_naming(int fd) override;
  /// Removes the obsolete checkpoints.
  void after_naming() noexcept override;

 private:
  [[nodiscard]] std::filesystem::path path_of(const Outgoing& one) const {
    return file_.parent_path() / one.name;
  }
  /// The hidden name that a checkpoint has while its data files are being removed.
  [[nodiscard]] std::filesystem::path hidden_name_of(const Outgoing& one) const;

  std::filesystem::path file_;
  FileVersion version_;
  std::vector<Outgoing> outgoing_;
  std::vector<std::pair<std::filesystem::path, std::variant<StoredArray, Error>>> unverified_;
};

}  // namespace sluice::detail
