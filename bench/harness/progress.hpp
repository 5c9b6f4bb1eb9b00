#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string>
#include <utility>

namespace sluice::bench {

/// A line on standard error. A run goes on even if nobody is reading these any more.
template <class... Args>
void say(fmt::format_string<Args...> format, Args&&... args) {
  const std::string line = fmt::format(format, std::forward<Args>(args)...) + "\n";
  std::fputs(line.c_str(), stderr);
}

}  // namespace sluice::bench
