#pragma once

#include <filesystem>
#include <string>

#include "base/descriptor.hpp"
#include "base/process.hpp"

namespace sluice::detail {

/// If the name is a symbolic link: whether to replace the link's target, or the link itself.
enum class Links { follow, replace };

/// Builds a file beside the one that it is to replace, and swaps it in with one rename.
class Replacement {
 public:
  Replacement(std::string name, Links links);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  /// The name to replace. With `Links::follow`, symbolic links are resolved.
  [[nodiscard]] const std::filesystem::path& destination() const { return destination_; }

  /// Creates the new file. If the file system supports O_TMPFILE, the file has no name, so a killed
  /// process leaves nothing behind.
  [[nodiscard]] Descriptor create();
  /// Gives `file` the owner and the permissions of the file that it replaces, if there is one.
  void copy_permissions(const Descriptor& file) const;
  /// Gives `file` its final name. The file's data must already be durable.
  void put_in_place(const Descriptor& file);
  /// Unlinks the hidden name, if the file has one.
  void discard();

 private:
  [[nodiscard]] bool replaces_link() const;

  std::string name_;
  std::filesystem::path destination_;
  std::filesystem::path partial_;
  ProcessMark opener_;
};

}  // namespace sluice::detail
