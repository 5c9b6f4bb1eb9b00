#pragma once

#include <filesystem>

#include "base/descriptor.hpp"

namespace sluice::bench {

/// A hidden temporary folder, for files that need names. The destructor removes it. If the process
/// is killed, the next `ScratchFolder` in the same parent removes it.
class ScratchFolder {
 public:
  explicit ScratchFolder(const std::filesystem::path& parent);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  void clear() const;

 private:
  std::filesystem::path path_;
  detail::Descriptor in_use_;
};

}  // namespace sluice::bench
