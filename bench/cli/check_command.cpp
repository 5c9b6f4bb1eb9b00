// `sluice check`: writes the doctor's findings and a short benchmark to one file for a report. The
// doctor and the benchmark run as child processes, so that the file is written even if one crashes
// on an untried machine.

#include <fmt/ranges.h>
#include <sys/wait.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include <sluice/transfer.hpp>

#include "base/fail.hpp"
#include "cli/commands.hpp"
#include "cli/experiment.hpp"
#include "harness/interrupt.hpp"
#include "harness/publish.hpp"
#include "ranks/agreement.hpp"
#include "storage/target_name.hpp"

namespace sluice::bench {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view check_opening = "{\n \"check\": {";

struct PartOfCheck {
  /// As a shell reports it: 128 + N for signal N.
  int exit_code;
  /// Null if the child printed no valid JSON.
  Json output;
};

PartOfCheck run_part(std::vector<std::string> words, const std::string& target) {
  words.insert(words.begin(), {"exec", std::filesystem::read_symlink("/proc/self/exe")});
  if (!target.empty()) words.insert(words.end(), {"--", target});
  FILE* pipe = popen(shell_text(words).c_str(), "re");  // NOLINT(cert-env33-c): all is quoted
  if (pipe == nullptr) detail::fail_system(ErrorKind::io, errno, "cannot start {}", words[1]);
  Json output = Json::parse(pipe, nullptr, false);
  const int status = pclose(pipe);
  throw_if_interrupted();
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          output.is_discarded() ? Json() : std::move(output)};
}

void require_nothing_to_lose(const std::string& out) {
  if (!std::filesystem::exists(out)) return;
  std::array<char, check_opening.size()> start{};
  if (std::filesystem::is_regular_file(out)) std::ifstream(out).read(start.data(), start.size());
  if (std::string_view(start.data(), start.size()) == check_opening) return;
  detail::fail(ErrorKind::invalid_argument, "--out {} is no earlier check, and is not replaced",
               out);
}

/// Replaces only whole words, since a machine can have a name as short as "vm".
void replace_word(std::string& text, const std::string& word, std::string_view mask) {
  const auto is_letter = [&](std::size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
    if (is_letter(at - 1) || is_letter(at + word.size())) continue;
    text.replace(at, word.size(), mask);
    at += mask.size() - 1;
  }
}

/// Pairs of a private word and its placeholder. A file's path can reveal a person, a machine or a
/// drive's serial number.
using Masks = std::vector<std::pair<std::string, std::string_view>>;

Masks masks_for(const std::string& target) {
  const std::string file = detail::TargetName(target.empty() ? "." : target).file;
  std::error_code ignored;
  Masks masks;
  for (const std::string& path : {std::filesystem::canonical(file, ignored).string(), file}) {
    if (path.find_first_not_of("./") != std::string::npos) masks.emplace_back(path, "TARGET");
  }
  masks.emplace_back(std::filesystem::read_symlink("/proc/self/exe"), "PROGRAM");
  const std::string host = host_name();
  for (const std::string& name : {host, host.substr(0, host.find('.'))}) {
    if (!name.empty()) masks.emplace_back(name, "HOST");
  }
  return masks;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as Sluice's own output
void mask(Json& value, const Masks& masks) {
  if (value.is_structured()) {
    for (const auto& item : value.items()) {
      // These keys hold Sluice's own words, which must stay even if the target is called "read" or
      // "host".
      constexpr std::array own_words{"name",  "run_name", "suite", "path",  "space",
                                     "cache", "route",    "label", "status"};
      const bool is_own = item.value().is_string() && std::ranges::count(own_words, item.key()) > 0;
      if (!is_own) mask(item.value(), masks);
    }
  }
  if (!value.is_string()) return;
  for (const auto& [word, placeholder] : masks)
    replace_word(value.get_ref<std::string&>(), word, placeholder);
}

/// Says what was tried and what was not, since a pass on the host alone says nothing about a GPU.
std::string summary_of(const Json& report) {
  std::map<std::string, std::set<std::string>> spaces_by_suite;
  for (const Json& row : report.value("benchmarks", Json::array())) {
    if (!row.contains("error_occurred"))
      spaces_by_suite[row.at("suite")].insert(row.at("space").get<std::string>());
  }
  std::string text;
  for (const auto& [suite, title] :
       {std::pair{"read", "Reads"}, {"kernel", "I/O from a kernel"}, {"arrays", "Arrays"}}) {
    const auto& spaces = spaces_by_suite[suite];
    text += spaces.empty() ? fmt::format("{}: not checked\n", title)
                           : fmt::format("{}: checked in {}\n", title, fmt::join(spaces, ", "));
  }
  if (report.at("doctor").is_object()) {
    for (const Json& check : report["doctor"].at("checks")) {
      if (check.at("name") != "array-kernels") continue;
      text +=
          fmt::format("The GPU's array kernels: {}; {}\n", check.at("status").get<std::string>(),
                      check.at("detail").get<std::string>());
    }
  }
  std::map<std::string, std::set<std::string>> untried_by_reason;
  std::set<std::string> read_reasons;
  for (const Json& one :
       report.value("context", Json::object()).value("sluice.unavailable", Json::array())) {
    const std::string path = one.value("path", "");
    const std::string suite = one.value("suite", "");
    // The other suites repeat the reasons of the `read` suite, so list only their new reasons.
    const bool is_own = suite == "arrays" ? path.empty() || path == "auto" : suite == "kernel";
    const std::string what = path.empty() || path == "auto" ? one.value("space", "") : path;
    const std::string reason = one.at("reason");
    if (suite == "read") read_reasons.insert(reason);
    if (suite == "read" || (is_own && !read_reasons.contains(reason)))
      untried_by_reason[reason].insert(is_own ? fmt::format("{} {}", suite, what) : what);
  }
  for (const auto& [reason, what] : untried_by_reason)
    text += fmt::format("Not tried ({}): {}\n", fmt::join(what, ", "), reason);
  if (std::ranges::all_of(spaces_by_suite["read"], [](const auto& one) { return one == "host"; }))
    text += "No GPU was tried.\n";
  return text;
}

}  // namespace

ExitCode run_check(const std::string& target, const std::string& out) {
  require_nothing_to_lose(out);
  const Masks masks = masks_for(target);
  const Storage output("./" / std::filesystem::path(out), Mode::replace);
  const PartOfCheck doctor = run_part({"doctor", "--json"}, target);
  // Skip the rows that would exercise no additional route.
  constexpr const char* left_out =
      "^kernel.*(size:16777216|teams:|buffering:)|call:first|"
      "^arrays.*(size:4096|path:(naive|staged|mapped|direct|cufile|hipfile)|form:(raw|right|left/"
      "|left-unchecked))";
  const PartOfCheck bench =
      run_part({"bench", "--suite=ceiling,read,kernel,arrays", "--size=4k,16M", "--duration=0.01",
                "--file-size=128M", fmt::format("--benchmark_filter=-{}", left_out),
                "--benchmark_format=json"},
               target);

  Json report{{"check",
               {{"version", 1},
                {"doctor_exit_code", doctor.exit_code},
                {"bench_exit_code", bench.exit_code}}},
              {"doctor", doctor.output}};
  if (bench.output.is_object()) report.update(bench.output);
  // These entries hold the target's name in quoted or escaped form, which `mask` could miss.
  if (report.contains("context")) {
    for (const char* key : {"sluice.command_line", "sluice.options"}) report["context"].erase(key);
  }
  mask(report, masks);
  const std::string text = report.dump(1) + "\n";
  write(output, ConstSpan(text.data(), text.size(), Space::host));
  // Check again: another file may have taken the name during the run.
  publish(output, [&] {
    throw_if_interrupted();
    require_nothing_to_lose(out);
  });
  const bool has_passed = doctor.exit_code == done && bench.exit_code == done;
  fmt::print("{}", summary_of(report));
  fmt::print("The check has {}. Attach {} to your report.\n", has_passed ? "passed" : "failed",
             out);
  return has_passed ? done : failed;
}

}  // namespace sluice::bench
