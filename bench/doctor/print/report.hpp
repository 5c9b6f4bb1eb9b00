#pragma once

#include <string>

#include "doctor/judge/checks.hpp"

namespace sluice::bench::doctor {

[[nodiscard]] std::string text_report(const Examination& seen, const Checks& checks);
[[nodiscard]] std::string json_report(const Examination& seen, const Checks& checks);

/// Draws the tree as text, with one line per node.
[[nodiscard]] std::vector<std::string> draw(const PciTree& tree);
/// Returns `text` as valid UTF-8 with control characters escaped, so that a name can neither
/// control the terminal nor forge a line.
[[nodiscard]] std::string sanitized(const std::string& text);

}  // namespace sluice::bench::doctor
