#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "doctor/print/report.hpp"

namespace sluice::bench::doctor {
namespace {

using Lines = std::vector<std::string>;

void add_checks(const Checks& checks, Lines& lines) {
  for (const auto& [name, subject, verdict] : checks) {
    lines.push_back(fmt::format("{:<8} {:<15} {}{}{}", name_of(verdict.status), name, subject,
                                subject.empty() ? "" : ": ", verdict.detail));
    if (!verdict.fix.empty()) lines.push_back(fmt::format("{:24} fix: {}", "", verdict.fix));
  }
}

/// One cell of the table of paths. A reason is added to `reasons` once, and the cell refers to it
/// by number.
std::string cell(const PathTrial& trial, Lines& reasons) {
  if (trial.route) return std::string(to_string(*trial.route));
  if (trial.attempt.worked()) return "yes, untried";
  auto reason = std::find(reasons.begin(), reasons.end(), trial.attempt.error);
  if (reason == reasons.end()) reason = reasons.insert(reason, trial.attempt.error);
  return fmt::format("{} [{}]", trial.attempt.outcome == Outcome::broke ? "FAILED" : "no",
                     reason - reasons.begin() + 1);
}

void add_paths(const std::vector<PathTrial>& trials, Lines& lines) {
  const auto column = [](std::string_view text) { return fmt::format("{:<15}", text); };
  lines.push_back(column(""));
  for (const Path path : all_paths) lines.back() += column(to_string(path));
  Lines reasons;
  for (const PathTrial& trial : trials) {
    if (trial.path == all_paths.front()) lines.push_back(column(to_string(trial.space)));
    lines.back() += column(cell(trial, reasons));
  }
  for (std::size_t index = 0; index < reasons.size(); ++index)
    lines.push_back(fmt::format("[{}] {}", index + 1, reasons[index]));
}

}  // namespace

std::string sanitized(const std::string& text) {
  using nlohmann::json;
  const auto valid = json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace))
                         .get<std::string>();
  std::string shown;
  for (std::size_t at = 0; at < valid.size(); ++at) {
    const auto byte = [&](std::size_t index) { return static_cast<unsigned char>(valid[index]); };
    // The C1 controls, U+0080 to U+009F, which terminals also obey.
    const bool is_c1 = byte(at) == 0xc2 && byte(at + 1) < 0xa0;
    if (is_c1) ++at;
    const bool is_control = is_c1 || byte(at) < ' ' || byte(at) == 0x7f;
    shown += is_control ? fmt::format("\\x{:02x}", byte(at)) : std::string(1, valid[at]);
  }
  return shown;
}

std::string text_report(const Examination& seen, const Checks& checks) {
  std::string text;
  const auto add_section = [&](const std::string& heading, const Lines& lines) {
    text += fmt::format("{}{}\n", text.empty() ? "" : "\n", heading);
    for (const std::string& line : lines)
      text += "  " + sanitized(line.substr(0, line.find_last_not_of(' ') + 1)) + "\n";
  };
  add_section(seen.tree.is_recorded ? "PCIe, from a recording (links: trained of capable)"
                                    : "PCIe (links: trained of capable)",
              seen.tree.nodes.empty() ? Lines{"no drive or GPU is visible"} : draw(seen.tree));
  Lines verdicts;
  add_checks(checks, verdicts);
  add_section("Checks", verdicts);
  Lines table;
  add_paths(seen.target.paths, table);
  add_section("Paths (the route that a checked read took)", table);
  return text;
}

}  // namespace sluice::bench::doctor
