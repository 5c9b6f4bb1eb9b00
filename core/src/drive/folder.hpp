#pragma once

#include <filesystem>

#include "base/descriptor.hpp"

namespace sluice::detail {

/// The folder of a file, opened in order to make the file's name durable.
class FolderOf {
 public:
  /// `file` is an absolute path. If this throws, nothing has been lost, and it may be tried again.
  explicit FolderOf(std::filesystem::path file);

  /// `file` is that file, open.
  void sync(int file) const;

 private:
  std::filesystem::path file_;
  Descriptor folder_;
};

}  // namespace sluice::detail
