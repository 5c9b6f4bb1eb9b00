#pragma once

#include <filesystem>
#include <variant>
#include <vector>

#include <sluice/array_file.hpp>
#include <sluice/error.hpp>

#include "checkpoints/rank_group.hpp"
#include "drive/file_version.hpp"

namespace sluice::detail {

enum class OldName { removed, kept };
/// Gives a file a name such as `step-0000000040.set-aside-1.h5`, and says so. Several ranks may try
/// it at once.
void set_aside(const std::filesystem::path& file, OldName old_name, std::string_view why);

/// What becomes of the files in a folder when a new checkpoint takes its name. Rank 0 plans it, and
/// the rank that finishes last carries it out. Only intact checkpoints are removed or overwritten.
class Retention {
 public:
  /// A checkpoint that the new one is to replace, or makes outdated.
  struct Outgoing {
    std::string name;
    FileVersion version;
    /// Whether this job has saved or restored all of its values.
    bool is_verified;
  };

  Retention(std::filesystem::path file, FileVersion version, std::vector<Outgoing> outgoing);
  /// For the other ranks.
  Retention(std::filesystem::path file, WordReader& words);
  void append_to(Words& words) const;

  [[nodiscard]] const std::filesystem::path& file() const { return file_; }
  [[nodiscard]] const FileVersion& version() const { return version_; }

  /// On the caller's thread, since it needs libhdf5.
  void open_unverified();
  /// Reads this rank's share of those, and gives a second name to any that it cannot verify.
  void verify_share(unsigned rank, unsigned ranks);
  /// Just before the new file takes its name. Gives whatever else has that name a second one.
  void keep_what_is_in_the_way() const;
  /// Once the new file is durable.
  void remove_outdated() const noexcept;

 private:
  [[nodiscard]] std::filesystem::path path_of(const Outgoing& one) const {
    return file_.parent_path() / one.name;
  }

  std::filesystem::path file_;
  FileVersion version_;
  std::vector<Outgoing> outgoing_;
  std::vector<std::pair<std::filesystem::path, std::variant<ArrayFile, Error>>> unverified_;
};

}  // namespace sluice::detail
