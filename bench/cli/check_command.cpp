// `sluice check`: the doctor's findings and a short benchmark, as one file for a report. Each runs
// as a process of its own, so that even a crash on an untried machine leaves that file.

#include <sys/wait.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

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
  /// As a shell has it.
  int exit_code;
  /// Null if it printed none.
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

/// Only whole words, since a host can be called "vm".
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

/// Each word with what takes its place. A path can name a person, a host or a drive's serial
/// number.
using Masks = std::vector<std::pair<std::string, std::string_view>>;

Masks masks_for(const std::string& target) {
  const std::string file = detail::TargetName(target.empty() ? "." : target).file;
  std::error_code unseen;
  Masks masks;
  for (const std::string& path : {std::filesystem::canonical(file, unseen).string(), file}) {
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
      // A target may well be called "read" or "host", which these must go on saying.
      constexpr std::array own_words{"name",  "run_name", "suite", "path",  "space",
                                     "cache", "route",    "label", "status"};
      const bool is_own = item.value().is_string() && std::ranges::count(own_words, item.key()) > 0;
      if (!is_own) mask(item.value(), masks);
    }
  }
  if (!value.is_string()) return;
  for (const auto& [word, stand_in] : masks)
    replace_word(value.get_ref<std::string&>(), word, stand_in);
}

}  // namespace

ExitCode run_check(const std::string& target, const std::string& out) {
  require_nothing_to_lose(out);
  const Masks masks = masks_for(target);
  const Storage output("./" / std::filesystem::path(out), Mode::replace);
  const PartOfCheck doctor = run_part({"doctor", "--json"}, target);
  // These rows take no route that the others leave out.
  constexpr const char* left_out = "^kernel.*(size:16777216|teams:|buffering:)|call:first";
  const PartOfCheck bench =
      run_part({"bench", "--suite=ceiling,read,kernel", "--size=4k,16M", "--duration=0.01",
                "--file-size=128M", fmt::format("--benchmark_filter=-{}", left_out),
                "--benchmark_format=json"},
               target);

  Json report{{"check",
               {{"version", 1},
                {"doctor_exit_code", doctor.exit_code},
                {"bench_exit_code", bench.exit_code}}},
              {"doctor", doctor.output}};
  if (bench.output.is_object()) report.update(bench.output);
  // These have the target's name in forms of their own.
  if (report.contains("context")) {
    for (const char* key : {"sluice.command_line", "sluice.options"}) report["context"].erase(key);
  }
  mask(report, masks);
  const std::string text = report.dump(1) + "\n";
  write(output, ConstSpan(text.data(), text.size(), Space::host));
  // Other data may have taken the name during the run.
  publish(output, [&] {
    throw_if_interrupted();
    require_nothing_to_lose(out);
  });
  const bool has_passed = doctor.exit_code == done && bench.exit_code == done;
  fmt::print("The check has {}. Attach {} to your report.\n", has_passed ? "passed" : "failed",
             out);
  return has_passed ? done : failed;
}

}  // namespace sluice::bench
