#pragma once

#include <filesystem>

#include "base/descriptor.hpp"

namespace sluice::detail {

/// The folder of a file, opened in order to make the file's name durable.
class FolderOf {
 public:
  /// `file` is an absolute path. If the constructor throws, no data is lost, and the caller may
  /// retry.
  explicit FolderOf(std::filesystem::path file);

  /// Syncs the folder. `file` is an open descriptor of the file.
  void sync(int file) const;

 private:
  std::filesystem::path file_;
  Descriptor folder_;
};

}  // namespace sluice::detail
