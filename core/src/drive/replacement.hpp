#pragma once

#include <filesystem>
#include <string>

#include "base/descriptor.hpp"
#include "base/process.hpp"

namespace sluice::detail {

/// What becomes of a symbolic link that has the name.
enum class Links { follow, replace };

/// Builds a file beside the one that it is to replace, and swaps it in with one rename.
class Replacement {
 public:
  Replacement(std::string name, Links links);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  /// The name to be replaced, after the symbolic links that are followed.
  [[nodiscard]] const std::filesystem::path& destination() const { return destination_; }

  /// The new file. It has no name where the file system allows that, so a killed process leaves
  /// nothing behind.
  [[nodiscard]] Descriptor create();
  /// Gives `file` the owner and the permissions of the file that it replaces, if there is one.
  void pass_on_access(const Descriptor& file) const;
  /// Gives `file`, which is already durable, the name.
  void put_in_place(const Descriptor& file);
  /// Takes away the hidden name, if the file has one.
  void discard();

 private:
  [[nodiscard]] bool replaces_link() const;

  std::string name_;
  std::filesystem::path destination_;
  std::filesystem::path partial_;
  ProcessMark opener_;
};

}  // namespace sluice::detail
