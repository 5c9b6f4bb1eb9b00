#include "harness/result_reader.hpp"

#include <algorithm>
#include <cctype>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/fail.hpp"
#include "base/names.hpp"
#include "harness/result_parser.hpp"

namespace sluice::bench {
namespace {

using ParsedJson = nlohmann::json;

/// Replaces control characters, so that a file cannot send commands to the terminal.
std::string text_of(const ParsedJson& value) {
  auto text = value.get<std::string>();
  std::replace_if(
      text.begin(), text.end(), [](unsigned char letter) { return std::iscntrl(letter); }, ' ');
  return text;
}

/// Limits a name's length. Every line of a table is padded to the longest name, so one huge name
/// would inflate them all.
std::string name_text_of(const ParsedJson& value) {
  constexpr std::size_t longest_name = 8192;
  std::string text = text_of(value);
  detail::require_at_most("the length of a name", text.size(), longest_name);
  return text;
}

/// The name string gives the order of the parts, and the row's JSON keys give their values.
RowName name_of(const ParsedJson& row, const char* name_key, std::uint64_t first_target) {
  static const std::array numbers{"target",  "size",  "threads",  "depth",      "piece",
                                  "batch",   "teams", "members",  "stripe",     "ranks",
                                  "segment", "side",  "capacity", "read_share", "alignment"};
  constexpr std::size_t most_parts = 64;
  std::istringstream parts(row.at(name_key).get<std::string>());
  RowName name(name_text_of(row.at("suite")));
  std::string part;
  for (std::getline(parts, part, '/'); std::getline(parts, part, '/');) {
    detail::require_at_most("the number of a name's parts", name.parts().size(), most_parts);
    const std::string key = part.substr(0, part.find(':'));
    if (std::find(numbers.begin(), numbers.end(), key) == numbers.end()) {
      name = name.with(name_text_of(key), name_text_of(row.at(key)));
    } else {
      name =
          name.with(key, row.at(key).get<std::uint64_t>() + (key == "target" ? first_target : 0));
    }
  }
  return name;
}

Measurement measurement_of(const ParsedJson& row, const RowName& name) {
  Measurement measurement;
  if (row.value("error_occurred", false)) {
    measurement.error = text_of(row.at("error_message"));
    return measurement;
  }
  for (const char* figure : {"bytes_per_second", "iops", "cpu_cores"})
    measurement.figures[figure] = row.at(figure).get<double>();
  for (const char* figure : {"p50_us", "p99_us", "p999_us", "seconds_to_solution", "io_seconds",
                             "compute_seconds", "io_hidden_fraction", "hit_fraction",
                             "read_over_used", "cache_unproven", "noise_percent"}) {
    if (row.contains(figure)) measurement.figures[figure] = row.at(figure).get<double>();
  }
  if (name.number("ranks") > 1) {
    for (const char* figure : {"slowest_rank_bytes_per_second", "fastest_rank_bytes_per_second"})
      measurement.figures[figure] = row.at(figure).get<double>();
    measurement.spread = {row.at("slowest_rank"), row.at("fastest_rank"), {}};
    for (const ParsedJson& route : row.value("rank_routes", ParsedJson::array()))
      measurement.spread->routes.push_back(text_of(route));
  }
  for (const auto& [route, bytes] : row.at("routes").items())
    measurement.receipt.add(detail::parse_name("route", text_of(route), all_routes),
                            bytes.get<std::uint64_t>());
  return measurement;
}

/// `places` maps the name of each row of this file to its index in `rows`.
void add_record(const ParsedJson& row, std::uint64_t first_target,
                std::map<std::string, std::size_t>& places, std::vector<Result>& rows) {
  const bool is_statistic = row.at("run_type") == "aggregate";
  if (is_statistic && row.at("aggregate_name") != "median") return;
  const auto [place, fresh] = places.try_emplace(row.at("run_name"), rows.size());
  // Use a median only if the file does not have the individual repetitions.
  if (is_statistic && !fresh) return;
  if (fresh)
    rows.push_back({name_of(row, "run_name", first_target), {}, text_of(row.value("route", ""))});
  Result& result = rows[place->second];
  result.repetitions.push_back(measurement_of(row, result.name));
}

void add_context(const ParsedJson& context, const std::string& run, SavedRuns& runs) {
  if (context.at("sluice.schema") != "1") {
    detail::fail(ErrorKind::invalid_argument, "its schema is {:.40}, and this version reads 1",
                 context.at("sluice.schema").dump(-1, ' ', true));
  }
  const std::uint64_t first_target = runs.targets.size();
  for (std::size_t i = 0; i == 0 || context.contains(fmt::format("sluice.target.{}.name", i)); ++i)
    runs.targets.push_back(
        {name_text_of(context.at(fmt::format("sluice.target.{}.name", i))), i, run});
  if (context.contains("sluice.busy"))
    runs.results.disturbances.push_back((run.empty() ? "" : "in " + run + ", ") +
                                        text_of(context["sluice.busy"]));
  for (const ParsedJson& entry : context.at("sluice.unavailable")) {
    runs.results.unavailable.push_back(
        {name_of(entry, "name", first_target), text_of(entry.at("reason"))});
  }
}

}  // namespace

void SavedRuns::add(const std::string& file, const std::string& run) {
  std::ifstream stream(file);
  if (!stream) detail::fail_system(ErrorKind::invalid_argument, errno, "cannot open {}", file);
  const std::uint64_t first_target = targets.size();
  std::map<std::string, std::size_t> places;
  try {
    parse_result(
        stream, [&](const ParsedJson& context) { add_context(context, run, *this); },
        [&](const ParsedJson& row) { add_record(row, first_target, places, results.rows); });
  } catch (const Error& error) {
    detail::fail(ErrorKind::invalid_argument, "{} is not a whole result file of 'sluice bench': {}",
                 file, error.what());
  }
}

}  // namespace sluice::bench
