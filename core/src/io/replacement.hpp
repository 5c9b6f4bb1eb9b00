#pragma once

#include <filesystem>
#include <string>

#include "base/descriptor.hpp"

namespace sluice::detail {

/// Builds a file beside the one that it is to replace, and swaps it in with one rename.
class Replacement {
 public:
  explicit Replacement(std::string name);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  /// The new file. It has no name where the file system allows that, so a killed process leaves
  /// nothing behind.
  [[nodiscard]] Descriptor create();
  /// Gives `file`, which is already durable, the name, and makes that durable too.
  void commit(const Descriptor& file);

 private:
  [[nodiscard]] std::filesystem::path fresh_temporary_name() const;

  std::string name_;
  std::filesystem::path destination_;
  std::filesystem::path temporary_;
};

/// Makes the name of `file`, an absolute path, durable.
void sync_directory_of(const std::filesystem::path& file);

}  // namespace sluice::detail
