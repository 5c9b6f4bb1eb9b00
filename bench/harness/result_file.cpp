#include "harness/result_file.hpp"

#include <benchmark/benchmark.h>
#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <array>
#include <ctime>
#include <nlohmann/json.hpp>

#include "harness/statistics.hpp"

namespace sluice::bench {
namespace {

using Json = nlohmann::ordered_json;

struct Statistic {
  const char* name;
  const char* unit;
  double (*of)(const std::vector<double>&);
};

constexpr std::array<Statistic, 4> statistics{{{"mean", "time", mean},
                                               {"median", "time", median},
                                               {"stddev", "time", standard_deviation},
                                               {"cv", "percentage", coefficient_of_variation}}};

void add_parts(const RowName& name, Json& object) {
  for (const RowName::Part& part : name.parts()) {
    std::visit([&](const auto& value) { object[part.first] = value; }, part.second);
  }
}

void add_route(const Result& result, const Receipt& receipt, Json& row) {
  row["route"] = result.route(receipt);
  row["label"] = "route=" + result.route(receipt);
  row["routes"] = Json::object();
  for (const Route route : all_routes) {
    if (receipt.bytes(route) > 0)
      row["routes"][std::string(to_string(route))] = receipt.bytes(route);
  }
  // A measurement exists only if every one of its passes was checked.
  row["verified"] = 1;
}

void add_spread(const std::optional<RankSpread>& spread, Json& row) {
  if (!spread) return;
  row["slowest_rank"] = spread->slowest;
  row["fastest_rank"] = spread->fastest;
  if (spread->routes.empty()) return;
  row["rank_routes"] = spread->routes;
  row["label"] = fmt::format("{} rank_routes={}", row["label"].get<std::string>(),
                             fmt::join(spread->routes, ","));
}

class RowWriter {
 public:
  RowWriter(const Result& result, std::size_t family, const ResultStyle& style)
      : result_(result), family_(family), style_(style) {}

  void append_to(Json& rows) const {
    const bool has_statistics = result_.repetitions.size() > 1 && !result_.error();
    if (!has_statistics || !style_.aggregates_only) {
      for (std::size_t i = 0; i < result_.repetitions.size(); ++i) rows.push_back(repetition(i));
    }
    if (!has_statistics) return;
    for (const Statistic& statistic : statistics) rows.push_back(aggregate(statistic));
  }

 private:
  [[nodiscard]] Json head(const std::string& suffix, const char* run_type) const {
    Json row{{"name", result_.name.text() + suffix},
             {"family_index", family_},
             {"per_family_instance_index", 0},
             {"run_name", result_.name.text()},
             {"run_type", run_type},
             {"repetitions", result_.repetitions.size()},
             {"ranks", 1}};
    add_parts(result_.name, row);
    if (noise_) row["noise_percent"] = *noise_;
    return row;
  }

  [[nodiscard]] Figures all_figures(const Measurement& measurement) const {
    static const std::map<std::string, double> per_second{
        {"s", 1}, {"ms", 1e3}, {"us", 1e6}, {"ns", 1e9}};
    const double scale =
        per_second.at(style_.time_unit) / static_cast<double>(measurement.requests);
    Figures figures = measurement.figures;
    figures["real_time"] = measurement.seconds * scale;
    figures["cpu_time"] = measurement.cpu_seconds * scale;
    return figures;
  }

  [[nodiscard]] Json repetition(std::size_t index) const {
    const Measurement& measurement = result_.repetitions[index];
    Json row = head("", "iteration");
    row["repetition_index"] = index;
    row["iterations"] = measurement.requests;
    row["time_unit"] = style_.time_unit;
    if (measurement.error) {
      // Leave the times out, so that Google's compare.py skips the row instead of reading it as
      // very fast.
      row["error_occurred"] = true;
      row["error_message"] = *measurement.error;
      row["verified"] = 0;
      return row;
    }
    for (const auto& [key, value] : all_figures(measurement)) row[key] = value;
    add_route(result_, measurement.receipt, row);
    add_spread(measurement.spread, row);
    return row;
  }

  [[nodiscard]] Json aggregate(const Statistic& statistic) const {
    Json row = head(std::string("_") + statistic.name, "aggregate");
    row["aggregate_name"] = statistic.name;
    row["aggregate_unit"] = statistic.unit;
    row["iterations"] = result_.repetitions.size();
    row["time_unit"] = style_.time_unit;
    std::map<std::string, std::vector<double>> samples;
    for (const Measurement& measurement : result_.repetitions) {
      for (const auto& [key, value] : all_figures(measurement)) samples[key].push_back(value);
    }
    for (const auto& [key, values] : samples) row[key] = statistic.of(values);
    add_route(result_, result_.receipt(), row);
    add_spread(result_.spread(), row);
    return row;
  }

  const Result& result_;
  std::optional<double> noise_ = result_.noise_percent();
  std::size_t family_;
  const ResultStyle& style_;
};

Json context(const Results& results, const Facts& facts, const ResultStyle& style) {
  const benchmark::CPUInfo& cpu = benchmark::CPUInfo::Get();
  Json object{{"date", fmt::format("{:%FT%T}+00:00", fmt::gmtime(std::time(nullptr)))},
              {"host_name", benchmark::SystemInfo::Get().name},
              {"executable", "sluice"},
              {"num_cpus", cpu.num_cpus},
              {"mhz_per_cpu", std::lround(cpu.cycles_per_second / 1e6)},
              {"cpu_scaling_enabled", cpu.scaling == benchmark::CPUInfo::ENABLED},
              {"caches", Json::array()},
              {"load_avg", cpu.load_avg}};
  for (const auto& cache : cpu.caches) {
    object["caches"].push_back({{"type", cache.type},
                                {"level", cache.level},
                                {"size", cache.size},
                                {"num_sharing", cache.num_sharing}});
  }
  for (const auto& [key, value] : style.extra_context) object[key] = value;
  object["sluice.schema"] = "1";
  for (const auto& [key, value] : facts) object["sluice." + key] = value;
  if (!results.disturbances.empty()) object["sluice.busy"] = results.disturbances.front();
  Json& unavailable = object["sluice.unavailable"] = Json::array();
  for (const Omission& omission : results.unavailable) {
    Json entry{{"name", omission.name.text()}};
    add_parts(omission.name, entry);
    entry["reason"] = omission.reason;
    unavailable.push_back(std::move(entry));
  }
  return object;
}

}  // namespace

std::string result_json(const Results& results, const Facts& facts, const ResultStyle& style) {
  Json rows = Json::array();
  for (std::size_t i = 0; i < results.rows.size(); ++i) {
    RowWriter(results.rows[i], i, style).append_to(rows);
  }
  const Json file{{"context", context(results, facts, style)}, {"benchmarks", std::move(rows)}};
  // File names need not be UTF-8, and JSON must be.
  return file.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace sluice::bench
