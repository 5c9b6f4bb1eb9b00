#include "cli/bench_output.hpp"

#include <cstdio>

#include <sluice/error.hpp>
#include <sluice/transfer.hpp>

#include "cli/earlier_result.hpp"
#include "harness/progress.hpp"
#include "harness/publish.hpp"
#include "harness/table.hpp"

namespace sluice::bench {
namespace {

constexpr const char* cut_short = "the run was ended before its last row";

}  // namespace

Output::Output(const BenchArguments& arguments, const Ranks& ranks)
    : facts{{"command_line", arguments.command_line},
            {"options", arguments.options_json},
            {"seed", std::to_string(arguments.sweep.seed)},
            {"ranks", std::to_string(ranks.count())},
            {"target.0.name", arguments.targets.empty() ? "." : arguments.targets.front()}},
      arguments_(arguments),
      leads_(ranks.leads()) {
  if (const auto precision = arguments.schedule.precision)
    facts["precision"] = fmt::format("{}", *precision);
}

void Output::claim_file() {
  if (!leads_ || arguments_.out.empty() || arguments_.list) return;
  rows_of_earlier_result(arguments_.out);
  (void)Storage(arguments_.out, Mode::replace);
  has_file_ = true;
}

bool Output::save(const std::string& json, RunOutcome outcome) {
  // Once progress has been saved, the rows in the file are this run's own.
  if (outcome == RunOutcome::nothing && !last_saved_ && rows_of_earlier_result(arguments_.out) > 0)
    return false;
  const Storage out(arguments_.out, Mode::replace);
  write(out, {json.data(), json.size(), Space::host});
  // Check again: another file may have taken the name during the run.
  publish(out, [&] { rows_of_earlier_result(arguments_.out); });
  return true;
}

bool Output::save_incomplete(const Results& results, const std::string& why, RunOutcome outcome) {
  if (!has_file_) return false;
  Facts noted = facts;
  noted["incomplete"] = why;
  try {
    return save(result_json(results, noted, arguments_.style), outcome);
  } catch (const Error& error) {
    // If another file has taken the name, the run must still print its table and its own error.
    if (error.kind() != ErrorKind::invalid_argument) throw;
    return false;
  }
}

void Output::save_progress(const Results& so_far, RunOutcome outcome) {
  if (last_saved_ && std::chrono::steady_clock::now() - *last_saved_ < std::chrono::seconds(1))
    return;
  if (save_incomplete(so_far, cut_short, outcome)) last_saved_ = std::chrono::steady_clock::now();
}

void Output::save_failure(const std::string& message) {
  // Do not replace rows that this run has saved either: they are worth more than the message.
  last_saved_.reset();
  if (!is_finished_) save_incomplete({}, message, RunOutcome::nothing);
}

void Output::finish(const Results& results, RunOutcome outcome) {
  is_finished_ = true;
  if (results.was_cut_short) facts["incomplete"] = cut_short;
  const std::string json = result_json(results, facts, arguments_.style);
  const auto names = chosen_or(arguments_.targets, std::array{"."});
  // Print the table first, so that the figures are not lost if the file cannot be written.
  std::fputs(
      (arguments_.print_json ? json : result_table(results, targets_of_one_run(names))).c_str(),
      stdout);
  if (has_file_ && !save(json, outcome))
    say("sluice: nothing was measured, so {} keeps its earlier result", arguments_.out);
}

}  // namespace sluice::bench
