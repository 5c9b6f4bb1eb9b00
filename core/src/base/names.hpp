#pragma once

#include <strings.h>

#include <string>
#include <string_view>

#include "base/fail.hpp"

namespace sluice::detail {

/// Returns the member of `values` whose `to_string` equals `name`, ignoring case.
template <class Values>
auto parse_name(std::string_view what, std::string_view name, const Values& values) {
  std::string known;
  for (const auto& value : values) {
    const std::string_view candidate = to_string(value);
    if (candidate.size() == name.size() &&
        strncasecmp(candidate.data(), name.data(), name.size()) == 0) {
      return value;
    }
    known.append(known.empty() ? "" : ", ").append(candidate);
  }
  fail(ErrorKind::invalid_argument, "unknown {} '{}'; choose from {}", what, name, known);
}

}  // namespace sluice::detail
