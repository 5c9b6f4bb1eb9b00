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

}  // namespace sluice::detail
