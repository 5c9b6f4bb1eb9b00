#pragma once

#include <filesystem>
#include <fstream>
#include <string>

namespace sluice::detail {

/// The first line of a /sys or /proc attribute; empty if it cannot be read.
inline std::string read_attribute(const std::filesystem::path& path) {
  std::string line;
  std::ifstream stream(path);
  std::getline(stream, line);
  return line;
}

/// Returns the file name of a symbolic link's target, such as the name of a device's driver. The
/// result is empty if there is no link.
inline std::string link_name(const std::filesystem::path& link) {
  std::error_code missing;
  return std::filesystem::read_symlink(link, missing).filename();
}

}  // namespace sluice::detail
