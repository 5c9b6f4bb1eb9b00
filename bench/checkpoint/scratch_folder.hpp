#pragma once

#include <filesystem>

#include "base/descriptor.hpp"

namespace sluice::bench {

/// A hidden folder for files that need names. It is removed with its owner or, after a kill, by the
/// next one in the same place.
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
