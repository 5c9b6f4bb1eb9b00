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
/// Gives a file a name such as `step-0000000040.set-aside-1.h5`, and says so. Several ranks may try
/// it at once.
void set_aside(const std::filesystem::path& file, OldName old_name, std::string_view why);

inline constexpr std::string_view hidden_checkpoint_prefix = ".sluice-checkpoint-";

/// What becomes of the files in a folder when a new checkpoint takes its name. Rank 0 plans it, and
/// the rank that finishes last carries it out. Only intact checkpoints are removed or overwritten.
class Retention final : public Publication {
 public:
  /// A checkpoint that the new one is to replace, or makes outdated.
  struct Outgoing {
    std::string name;
    FileVersion version;
    /// Whether this job has saved or restored all of its values.
    bool is_verified;
    /// Empty if it has no data files.
    std::string data_folder{};
  };

  /// On rank 0. It adds the plan to the words of each rank, with that rank's share of the boxes
  /// that have yet to be verified. The new file gets the time of `version`.
  static void share_out(const std::filesystem::path& file, FileVersion version,
                        std::span<const Outgoing> outgoing, std::span<Words> ranks);
  /// On each rank's own thread.
  Retention(std::filesystem::path file, WordReader& words);

  /// Reads this rank's share, and gives a second name to any checkpoint that it cannot verify.
  void prepare() override;
  /// Gives whatever else has the new file's name a second one.
  void before_naming(int fd) override;
  /// Removes the outdated checkpoints.
  void after_naming() noexcept override;

 private:
  [[nodiscard]] std::filesystem::path path_of(const Outgoing& one) const {
    return file_.parent_path() / one.name;
  }
  /// The name under which a checkpoint waits for its data files to be removed.
  [[nodiscard]] std::filesystem::path hidden_name_of(const Outgoing& one) const;

  std::filesystem::path file_;
  FileVersion version_;
  std::vector<Outgoing> outgoing_;
  std::vector<std::pair<std::filesystem::path, std::variant<StoredArray, Error>>> unverified_;
};

}  // namespace sluice::detail
