#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string>
#include <utility>

namespace sluice::bench {

/// Prints a line on standard error. Write errors are ignored, so that a run continues if the reader
/// has gone.
template <class... Args>
void say(fmt::format_string<Args...> format, Args&&... args) {
  const std::string line = fmt::format(format, std::forward<Args>(args)...) + "\n";
  std::fputs(line.c_str(), stderr);
}

}  // namespace sluice::bench
