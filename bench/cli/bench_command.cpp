#include <algorithm>
#include <regex>

#include "base/fail.hpp"
#include "cli/relay.hpp"
#include "harness/interrupt.hpp"
#include "harness/progress.hpp"
#include "harness/table.hpp"
#include "memory/runtime.hpp"

namespace sluice::bench {
namespace {

/// Timed seconds that the rows share when no duration is given. Finding iteration counts,
/// poisoning and checking take several times as long again.
constexpr double default_timed_seconds = 8;

std::vector<Suite> chosen_suites(const BenchArguments& arguments) {
  std::vector<Suite> suites;
  for (const Suite& suite : all_suites) {
    const auto& named = arguments.suites;
    if (named.empty() ? suite.runs_by_default : std::count(named.begin(), named.end(), suite) > 0) {
      suites.push_back(suite);
    }
  }
  return suites;
}

void select_device(const BenchArguments& arguments) {
  if (!arguments.device) return;
  for (const Space space : chosen_or(arguments.sweep.spaces, all_spaces)) {
    if (space == Space::host || why_unavailable(space)) continue;
    detail::Runtime& runtime = detail::runtime_of(backend_of(space));
    if (*arguments.device >= runtime.device_count()) {
      detail::fail(ErrorKind::unavailable, "there is no {} device {}: this machine shows {}",
                   to_string(backend_of(space)), *arguments.device, runtime.device_count());
    }
    runtime.set_device(*arguments.device);
  }
}

std::vector<BenchTarget> open_targets(const BenchArguments& arguments,
                                      const std::vector<Suite>& suites) {
  const auto& sizes = arguments.sweep.sizes;
  const std::uint64_t largest = sizes.empty() ? 0 : *std::max_element(sizes.begin(), sizes.end());
  const auto writer =
      std::find_if(suites.begin(), suites.end(), [](const Suite& suite) { return suite.writes; });
  std::vector<BenchTarget> targets;
  for (const std::string& name : chosen_or(arguments.targets, std::array{"."})) {
    const BenchTarget& target = targets.emplace_back(name, arguments.file_size, largest);
    if (target.is_scratch()) continue;
    require_distinct(name, arguments.out, "--out");
    if (writer != suites.end() && !arguments.overwrite) {
      detail::fail(ErrorKind::invalid_argument,
                   "the {} suite would destroy what {} holds; add --overwrite, or name a directory",
                   writer->name, name);
    }
  }
  return targets;
}

/// As Google Benchmark's, but on the names that the results carry.
void apply_filter(const std::string& filter, std::vector<Row>& rows) {
  if (filter.empty() || filter == "all") return;
  const bool inverted = filter.starts_with('-');
  try {
    const std::regex pattern(filter.substr(inverted ? 1 : 0), std::regex::extended);
    std::erase_if(rows, [&](const Row& row) {
      return std::regex_search(row.name.text(), pattern) == inverted;
    });
  } catch (const std::regex_error& error) {
    detail::fail(ErrorKind::invalid_argument,
                 "--benchmark_filter: '{}' is no regular expression: {}", filter, error.what());
  }
}

template <class Rows>
bool has_more_than_ceilings(const Rows& rows) {
  return std::any_of(rows.begin(), rows.end(),
                     [](const auto& row) { return row.name.word("suite") != "ceiling"; });
}

Results measure_plan(Plan& plan, std::vector<BenchTarget>& targets,
                     const BenchArguments& arguments) {
  Schedule schedule = arguments.schedule;
  schedule.duration = arguments.duration.value_or(
      std::clamp(default_timed_seconds / static_cast<double>(plan.rows.size() + 1), 0.05, 0.5));
  Results results;
  try {
    const auto moves_stored_bytes = [](const Row& row) {
      return row.name.word("suite") != "ceiling" && row.name.number("size") > 0;
    };
    if (std::any_of(plan.rows.begin(), plan.rows.end(), moves_stored_bytes)) {
      for (const BenchTarget& target : targets) target.fill_scratch(arguments.sweep.seed);
    }
    results = measure(plan.rows, schedule);
  } catch (const Interrupted&) {
    // Nothing has finished, which is a result too.
  }
  results.unavailable.insert(results.unavailable.begin(), plan.unavailable.begin(),
                             plan.unavailable.end());
  for (Omission& omission : results.unavailable) {
    omission.reason = targets.at(omission.name.number("target")).in_users_terms(omission.reason);
  }
  return results;
}

Facts gather_facts(const BenchArguments& arguments, const std::vector<BenchTarget>& targets) {
  Facts facts = describe_machine(chosen_or(arguments.sweep.spaces, all_spaces));
  facts["command_line"] = arguments.command_line;
  facts["seed"] = std::to_string(arguments.sweep.seed);
  for (std::size_t i = 0; i < targets.size(); ++i) {
    for (const auto& [key, value] : describe_target(targets[i])) {
      facts[fmt::format("target.{}.{}", i, key)] = value;
    }
  }
  return facts;
}

ExitCode verdict(const Results& results, const Plan& plan) {
  const auto& rows = results.rows;
  if (std::any_of(rows.begin(), rows.end(), [](const Result& row) { return row.error(); }))
    return failed;
  // A ceiling that came along with other suites is not what was asked for.
  const bool ceilings_count = plan.sweep().ceiling_named || !has_more_than_ceilings(plan.rows);
  if (ceilings_count ? !rows.empty() : has_more_than_ceilings(rows)) return done;
  say("sluice: nothing that was asked for is available here");
  return unavailable;
}

}  // namespace

ExitCode run_bench(const BenchArguments& arguments) {
  const std::vector<Suite> suites = chosen_suites(arguments);
  select_device(arguments);
  std::vector<BenchTarget> targets = open_targets(arguments, suites);
  // Opened first, so that a wrong name is found before the run and not after it.
  std::optional<Storage> out;
  if (!arguments.out.empty()) out.emplace(arguments.out, Mode::replace);

  Plan plan(arguments.sweep, targets);
  for (const Suite& suite : suites) suite.plan(plan);
  const bool had_rows = !plan.rows.empty();
  apply_filter(arguments.filter, plan.rows);
  if (arguments.list) {
    for (const Row& row : plan.rows) fmt::print("{}\n", row.name.text());
    return done;
  }

  const Facts facts = gather_facts(arguments, targets);
  const Results results = measure_plan(plan, targets, arguments);
  const std::string json = result_json(results, facts, arguments.style);
  const auto target_names = chosen_or(arguments.targets, std::array{"."});
  // The table first: if the file cannot be written, the figures are not lost.
  std::fputs((arguments.print_json ? json : result_table(results, target_names)).c_str(), stdout);
  if (out) {
    write(*out, {json.data(), json.size(), Space::host});
    out->commit();
  }
  throw_if_interrupted();
  if (had_rows && plan.rows.empty()) {
    detail::fail(ErrorKind::invalid_argument,
                 "--benchmark_filter '{}' matches no row; --list shows them", arguments.filter);
  }
  return verdict(results, plan);
}

}  // namespace sluice::bench
