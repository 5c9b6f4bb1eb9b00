#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.hpp"
#include "cli/bench_output.hpp"
#include "cli/bench_targets.hpp"
#include "cli/distinct_files.hpp"
#include "cli/row_filter.hpp"
#include "harness/interrupt.hpp"
#include "harness/progress.hpp"
#include "ranks/agreement.hpp"

namespace sluice::bench {
namespace {

/// The timed seconds that are divided among the rows if no duration is given. Finding iteration
/// counts, poisoning and checking add several times as much.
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

void require_sensible(const BenchArguments& arguments, const std::vector<Suite>& suites) {
  if (arguments.stripe && !arguments.together)
    detail::fail(ErrorKind::invalid_argument, "--stripe is for --targets together");
  if (arguments.schedule.required_route && std::ranges::none_of(suites, &Suite::has_receipts)) {
    detail::fail(ErrorKind::invalid_argument,
                 "--require-route would check nothing: these suites time no stored bytes");
  }
}

bool is_ceiling_row(const RowName& name) { return name.word("suite") == "ceiling"; }

/// False for a `ceiling` row that was added only as a reference for other suites.
bool is_asked_for(const Result& row, const Plan& plan) {
  return !is_ceiling_row(row.name) || plan.sweep().ceiling_named ||
         std::ranges::all_of(plan.rows, is_ceiling_row, &Row::name);
}

/// A row that failed its check counts as a finding. A row that could not run says nothing about the
/// target.
RunOutcome run_outcome(const Results& results, const Plan& plan, bool has_failed_check) {
  const auto is_finding = [&](const Result& row) {
    return !row.error() && (results.was_cut_short || is_asked_for(row, plan));
  };
  return has_failed_check || std::ranges::any_of(results.rows, is_finding) ? RunOutcome::findings
                                                                           : RunOutcome::nothing;
}

/// Prepares results for output: puts the plan's omissions first, and replaces the internal names of
/// scratch files in messages.
Results as_reported(Results results, Plan& plan) {
  results.unavailable.insert(results.unavailable.begin(), plan.unavailable.begin(),
                             plan.unavailable.end());
  const auto reword = [&](const RowName& name, std::string& message) {
    message = plan.targets().at(name.number("target")).in_users_terms(message);
  };
  for (Omission& omission : results.unavailable) reword(omission.name, omission.reason);
  for (Result& row : results.rows) {
    if (auto& error = row.repetitions.back().error) reword(row.name, *error);
  }
  return results;
}

/// Measures, and hands the results to `output`.
Results measure_plan(Plan& plan, const BenchArguments& arguments, Ranks& ranks, Output& output) {
  Schedule schedule = arguments.schedule;
  bool has_failed_check = false;
  schedule.on_failed_check = [&] { has_failed_check = true; };
  schedule.duration = arguments.duration.value_or(
      std::clamp(default_timed_seconds / static_cast<double>(plan.rows.size() + 1), 0.05, 0.5));
  if (schedule.precision) {
    // Many short repetitions estimate a median better than a few long ones.
    schedule.duration = arguments.duration.value_or(0.05);
    schedule.repetitions = std::max(schedule.repetitions, 2U);
    schedule.interleave = true;
  }
  if (ranks.count() > 1) {
    schedule.on_progress = [&](const Results& so_far) {
      output.save_progress(as_reported(so_far, plan), run_outcome(so_far, plan, has_failed_check));
    };
  }
  const auto moves_stored_bytes = [](const Row& row) {
    return !is_ceiling_row(row.name) && row.name.number("size") > 0;
  };
  Results results;
  try {
    ranks.each([&] {
      if (schedule.on_progress) schedule.on_progress({});
      if (std::none_of(plan.rows.begin(), plan.rows.end(), moves_stored_bytes)) return;
      for (const BenchTarget& target : plan.targets()) target.fill_scratch(arguments.sweep.seed);
    });
    results = measure(plan.rows, schedule);
  } catch (const Interrupted&) {
    results.was_cut_short = true;
  }
  results = as_reported(std::move(results), plan);
  output.finish(results, run_outcome(results, plan, has_failed_check));
  return results;
}

void add_facts(const std::string& prefix, const Facts& more, Facts& facts) {
  for (const auto& [key, value] : more) facts[prefix + key] = value;
}

/// Adds to `facts` a full description of rank 0's machine and targets, and the placement of every
/// rank.
void gather_facts(const BenchArguments& arguments, const std::vector<BenchTarget>& targets,
                  Facts place, Ranks& ranks, Facts& facts) {
  const auto& named = targets.front().members().empty() ? targets : targets.front().members();
  const auto answers = ranks.round({}, [&](const std::string&) {
    add_facts("", describe_machine(chosen_or(arguments.sweep.spaces, all_spaces)), facts);
    for (std::size_t i = 0; i < named.size(); ++i) {
      add_facts(fmt::format("target.{}.", i), describe_target(named[i]), facts);
      if (ranks.count() > 1) place[fmt::format("target.{}", i)] = named[i].given_name();
    }
    std::string packed;
    nlohmann::json::to_cbor(place, packed);
    return packed;
  });
  for (std::size_t rank = 0; rank < answers.size(); ++rank)
    add_facts(fmt::format("rank.{}.", rank), nlohmann::json::from_cbor(answers[rank]), facts);
}

ExitCode verdict(const Results& results, const Plan& plan, std::optional<Route> required) {
  const auto& rows = results.rows;
  if (std::any_of(rows.begin(), rows.end(), [](const Result& row) { return row.error(); }))
    return failed;
  const auto took_it = [&](const Result& row) { return row.receipt().bytes(*required) > 0; };
  if (required && std::none_of(rows.begin(), rows.end(), took_it)) {
    say("sluice: no row that could take the route {} is available here", to_string(*required));
    return unavailable;
  }
  if (std::ranges::any_of(rows, [&](const Result& row) { return is_asked_for(row, plan); }))
    return done;
  say("sluice: nothing that was asked for is available here");
  return unavailable;
}

ExitCode run_on_ranks(const BenchArguments& arguments, Ranks& ranks, Output& output) {
  const std::vector<Suite> suites = chosen_suites(arguments);
  ranks.each([&] {
    for (const std::string& name : target_names(arguments, ranks))
      require_distinct(name, arguments.out, "--out");
    require_sensible(arguments, suites);
  });
  output.claim_file();
  const Facts place =
      place_rank(ranks, arguments.placement, chosen_or(arguments.sweep.spaces, all_spaces));
  std::vector<BenchTarget> targets = open_targets(arguments, suites, ranks);

  Plan plan(arguments.sweep, targets);
  ranks.each([&] {
    for (const Suite& suite : suites) suite.plan(plan);
  });
  agree_on_rows(ranks, plan.rows, plan.unavailable);
  const bool had_rows = !plan.rows.empty();
  ranks.each([&] { apply_filter(arguments.filter, plan.rows); });
  if (arguments.list) {
    // The other ranks wait here until rank 0 ends the job.
    if (!ranks.leads()) ranks.each([] {});
    for (const Row& row : plan.rows) fmt::print("{}\n", row.name.text());
    if (!plan.rows.empty()) return done;
    if (had_rows) say("sluice: --benchmark_filter '{}' matches no row", arguments.filter);
    const Results none = as_reported({}, plan);
    for (const Omission& omission : none.unavailable)
      say("sluice: {} is unavailable: {}", omission.name.text(), omission.reason);
    return done;
  }

  gather_facts(arguments, targets, place, ranks, output.facts);
  const Results results = measure_plan(plan, arguments, ranks, output);
  throw_if_interrupted();
  if (had_rows && plan.rows.empty()) {
    detail::fail(ErrorKind::invalid_argument,
                 "--benchmark_filter '{}' matches no row; --list shows them", arguments.filter);
  }
  return verdict(results, plan, arguments.schedule.required_route);
}

}  // namespace

ExitCode run_bench(const BenchArguments& arguments) {
  read_cpu_facts();
  Ranks& ranks = Ranks::of_this_process();
  ranks.join(std::chrono::duration<double>(arguments.rank_timeout));
  Output output(arguments, ranks);
  try {
    return run_on_ranks(arguments, ranks, output);
  } catch (const Error& error) {
    // A mistake on the command line fails on every rank, and must not replace an earlier result.
    if (ranks.failed_in_part() && error.kind() != ErrorKind::invalid_argument)
      output.save_failure(error.what());
    throw;
  }
}

}  // namespace sluice::bench
