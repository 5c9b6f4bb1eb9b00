#include "harness/table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "harness/size_text.hpp"
#include "harness/statistics.hpp"

namespace sluice::bench {
namespace {

/// Groups items by key, in the order in which the keys first appeared.
template <class Item>
class Groups {
 public:
  void add(const std::string& key, Item item) {
    const auto [place, fresh] = places_.try_emplace(key, groups_.size());
    if (fresh) groups_.emplace_back(key, std::vector<Item>{});
    groups_[place->second].second.push_back(std::move(item));
  }
  auto begin() { return groups_.begin(); }
  auto end() { return groups_.end(); }

 private:
  std::map<std::string, std::size_t> places_;
  std::vector<std::pair<std::string, std::vector<Item>>> groups_;
};

double rate(const Result& result) { return median(result.values("bytes_per_second")); }
double iops(const Result& result) { return median(result.values("iops")); }
bool is_ceiling(const RowName& name) { return name.word("suite") == "ceiling"; }
bool is_mapping(const RowName& name) { return name.word("suite") == "mapping"; }
bool may_have_a_cache(const RowName& name) {
  return name.word("suite") == "cache" || name.word("suite") == "graph";
}
bool is_outbound(const RowName& name) {
  return name.word("suite") == "write" || name.word("direction") == "out" ||
         (name.word("suite") == "checkpoint" && name.word("work") != "restore");
}

std::string ceiling_key(const RowName& name) {
  return fmt::format("{}/{}/{}/{}", name.word("space"), name.word("size"), is_outbound(name),
                     name.word("ranks"));
}

std::string job_of(const RowName& name) {
  if (name.number("size") == 0) return name.word("suite") + ", commands with no data";
  if (is_mapping(name))
    return fmt::format("mapping {} for {}", size_text(name.number("size")), name.word("space"));
  std::string text = fmt::format("{} {} {} {}", name.word("suite"), size_text(name.number("size")),
                                 is_outbound(name) ? "from" : "into", name.word("space"));
  if (is_ceiling(name)) return text;
  text += ", " + name.word("cache");
  if (!name.word("buffering").empty()) text += ", with a consumer";
  for (const char* key :
       {"residency", "sync", "work", "read_share", "distribution", "alignment", "pace"}) {
    if (!name.word(key).empty()) text += fmt::format(", {}:{}", key, name.word(key));
  }
  return text;
}

/// The heading of a row's section. Rows under one heading do the same job.
std::string heading(const RowName& name) {
  return name.number("ranks") == 0
             ? job_of(name)
             : fmt::format("{}, on {} ranks", job_of(name), name.number("ranks"));
}

std::string place_of(const RowName& name, const std::vector<TargetOfRun>& targets) {
  const std::uint64_t index = name.number("target");
  if (index >= targets.size()) return {};
  const TargetOfRun& target = targets[index];
  std::string run = target.run.empty() ? "" : " in " + target.run;
  if (name.number("members") != 0) {
    return fmt::format("{} on targets {} to {}, stripe {}", run, target.number,
                       target.number + name.number("members") - 1,
                       size_text(name.number("stripe")));
  }
  if (targets.size() == 1 || is_ceiling(name)) return run;
  const bool is_alone =
      target.number == 0 && (index + 1 == targets.size() || targets[index + 1].number == 0);
  return is_alone ? fmt::format("{} ({})", run, target.name)
                  : fmt::format("{} on target {} ({})", run, target.number, target.name);
}

/// The label that distinguishes a row from the others under its heading.
std::string label(const RowName& name, const std::vector<TargetOfRun>& targets) {
  std::string text = name.word("path");
  if (!name.word("form").empty()) text += fmt::format(" {}", name.word("form"));
  if (name.number("segment") != 0) text += fmt::format(" of {}", size_text(name.number("segment")));
  if (name.number("capacity") != 0)
    text += fmt::format(" ({})", size_text(name.number("capacity")));
  if (name.word("registration") == "held") text += " (registration held)";
  if (name.word("call") == "first") text += " (first call)";
  for (const char* key : {"threads", "teams", "depth", "batch", "side"}) {
    if (name.number(key) != 0) text += fmt::format(" {}:{}", key, name.number(key));
  }
  for (const char* key : {"buffering", "overlap"}) {
    if (!name.word(key).empty()) text += fmt::format(" {}:{}", key, name.word(key));
  }
  if (name.number("piece") != 0) text += " piece:" + size_text(name.number("piece"));
  return text + place_of(name, targets);
}

/// Lists every route that carried at least 1 % of the bytes.
std::string routes(const Result& result) {
  const Receipt receipt = result.receipt();
  std::string text = result.route(receipt);
  for (const Route route : all_routes) {
    const std::uint64_t percent =
        receipt.bytes(route) * 100 / std::max<std::uint64_t>(receipt.bytes(), 1);
    if (route != receipt.route() && percent > 0) {
      text += fmt::format(" + {}% {}", percent, to_string(route));
    }
  }
  if (!result.values("cache_unproven").empty())
    text += fmt::format(" ({} unproven)", result.name.word("cache"));
  if (const auto spread = result.spread(); spread && !spread->routes.empty())
    text += fmt::format(" (by rank: {})", fmt::join(spread->routes, ", "));
  return text;
}

struct Column {
  const char* title;
  std::function<std::string(const Result&)> cell;
};

Column figure_column(const char* title, const char* figure, double unit, int decimals) {
  return {title, [=](const Result& row) {
            const std::vector<double> values = row.values(figure);
            return values.empty() ? "-" : fmt::format("{:.{}f}", median(values) / unit, decimals);
          }};
}

Column rank_column(const char* title, unsigned RankSpread::*rank) {
  return {title, [=](const Result& row) {
            const double rate = median(row.values(fmt::format("{}_rank_bytes_per_second", title)));
            const auto spread = row.spread();
            return spread ? fmt::format("#{} {:.2f}", *spread.*rank, rate / 1e9) : "-";
          }};
}

/// A column in the larger of two units, unless some row would then have fewer than two significant
/// digits.
Column rate_column(const std::vector<const Result*>& rows, const char* figure, double unit,
                   const char* title, const char* title_of_thousandths, int decimals) {
  const bool are_large = std::ranges::all_of(rows, [&](const Result* row) {
    return median(row->values(figure)) >= unit * std::pow(10.0, 1 - decimals);
  });
  return figure_column(are_large ? title : title_of_thousandths, figure,
                       are_large ? unit : unit / 1000, decimals);
}

std::vector<Column> columns_for(const std::vector<const Result*>& rows,
                                std::optional<double> ceiling) {
  const Result& example = *rows.front();
  const bool moves_data = example.name.number("size") > 0;
  const bool has_percentiles = !example.values("p50_us").empty();
  std::vector<Column> columns;
  if (moves_data) columns.push_back(rate_column(rows, "bytes_per_second", 1e9, "GB/s", "MB/s", 2));
  if (is_mapping(example.name)) {
    columns.push_back(
        {"us each", [](const Result& row) { return fmt::format("{:.1f}", 1e6 / iops(row)); }});
  } else if (example.name.word("suite") == "pipeline") {
    columns.push_back(figure_column("solve ms", "seconds_to_solution", 1e-3, 1));
    columns.push_back(figure_column("I/O ms", "io_seconds", 1e-3, 1));
    columns.push_back(figure_column("work ms", "compute_seconds", 1e-3, 1));
    columns.push_back(figure_column("hidden %", "io_hidden_fraction", 0.01, 0));
  } else if (example.name.word("suite") == "graph" || example.name.word("suite") == "replay") {
    columns.push_back(
        {"ms", [](const Result& row) { return fmt::format("{:.1f}", 1e3 / iops(row)); }});
  } else if (has_percentiles || !moves_data || may_have_a_cache(example.name)) {
    columns.push_back(rate_column(rows, "iops", 1e3, "k IOPS", "IOPS", 1));
  } else {
    columns.push_back({"ceiling", [ceiling](const Result& row) {
                         return ceiling ? fmt::format("{:.0f}%", 100 * rate(row) / *ceiling) : "-";
                       }});
  }
  if (std::ranges::any_of(rows,
                          [](const Result* row) { return row->noise_percent().has_value(); })) {
    columns.insert(columns.begin() + 1, {"+-%", [](const Result& row) {
                                           return row.noise_percent()
                                                      ? fmt::format("{:.1f}", *row.noise_percent())
                                                      : "-";
                                         }});
  }
  if (may_have_a_cache(example.name)) {
    columns.push_back(figure_column("hit %", "hit_fraction", 0.01, 1));
    columns.push_back(figure_column("read/used", "read_over_used", 1, 2));
  }
  if (has_percentiles) {
    columns.push_back(figure_column("p50 us", "p50_us", 1, 1));
    columns.push_back(figure_column("p99 us", "p99_us", 1, 1));
    columns.push_back(figure_column("p99.9 us", "p999_us", 1, 1));
  }
  if (moves_data && example.spread()) {
    columns.push_back(rank_column("slowest", &RankSpread::slowest));
    columns.push_back(rank_column("fastest", &RankSpread::fastest));
  }
  columns.push_back(figure_column("cores", "cpu_cores", 1, 1));
  return columns;
}

std::string section(const std::string& title, std::vector<const Result*> rows,
                    std::optional<double> ceiling, const std::vector<TargetOfRun>& targets) {
  std::stable_sort(rows.begin(), rows.end(), [](const Result* left, const Result* right) {
    return std::pair(rate(*left), iops(*left)) > std::pair(rate(*right), iops(*right));
  });
  std::size_t width = 28;
  for (const Result* row : rows) width = std::max(width, label(row->name, targets).size());
  std::string text = title;
  if (ceiling) text += fmt::format(" (ceiling {:.2f} GB/s)", *ceiling / 1e9);
  text += fmt::format("\n  {:{}}", "path", width);
  const std::vector<Column> columns = columns_for(rows, ceiling);
  for (const Column& column : columns) text += fmt::format(" {:>9}", column.title);
  text += "  route\n";
  for (const Result* row : rows) {
    text += fmt::format("  {:{}}", label(row->name, targets), width);
    for (const Column& column : columns) text += fmt::format(" {:>9}", column.cell(*row));
    text += fmt::format("  {}\n", routes(*row));
  }
  if (ceiling && rate(*rows.front()) > 1.05 * *ceiling) {
    text +=
        "  A row is above the ceiling, which is one measured copy and no law: the machine's pace "
        "has changed between\n  them, or the row has more copies under way or finds more in the "
        "CPU's caches.\n";
  }
  return text + "\n";
}

std::string measured_part(const Results& results, const std::vector<TargetOfRun>& targets) {
  std::map<std::string, double> ceilings;
  std::map<std::string, bool> has_other_rows;
  for (const Result& result : results.rows) {
    if (result.error()) continue;
    if (is_ceiling(result.name)) {
      double& ceiling = ceilings[ceiling_key(result.name)];
      ceiling = std::max(ceiling, rate(result));
    } else {
      has_other_rows[result.name.word("space")] = true;
    }
  }
  Groups<const Result*> groups;
  for (const Result& result : results.rows) {
    // A `ceiling` row is shown in the heading of the rows that it bounds, not as a row of its own.
    if (result.error() || (is_ceiling(result.name) && has_other_rows[result.name.word("space")]))
      continue;
    groups.add(heading(result.name), &result);
  }
  std::string text;
  bool has_emulated_kernels = false;
  for (const auto& [title, rows] : groups) {
    for (const Result* row : rows)
      has_emulated_kernels |=
          (row->name.word("suite") == "kernel" || may_have_a_cache(row->name)) &&
          row->receipt().bytes(Route::emulated) > 0;
    const auto ceiling = ceilings.find(ceiling_key(rows.front()->name));
    const bool bounded = ceiling != ceilings.end() && !is_mapping(rows.front()->name) &&
                         !may_have_a_cache(rows.front()->name);
    text += section(title, rows, bounded ? std::optional(ceiling->second) : std::nullopt, targets);
  }
  if (has_emulated_kernels)
    text += "Rows with the route emulated measure the engine and the link, and not a drive.\n\n";
  return text;
}

/// Summarizes the names of rows that share a reason, such as "suite read; path direct; size 4 KiB,
/// 1 MiB".
std::string summary(const std::vector<const RowName*>& names, bool has_several_targets) {
  constexpr std::size_t most_words = 8;
  Groups<std::string> values;
  for (const RowName* name : names) {
    for (const auto& [key, value] : name->parts()) {
      const auto* number = std::get_if<std::uint64_t>(&value);
      const bool is_size = key == "size" || key == "piece" || key == "segment" ||
                           key == "capacity" || key == "stripe";
      if (key != "target" || has_several_targets)
        values.add(key, number != nullptr && is_size ? size_text(*number) : name->word(key));
    }
  }
  std::vector<std::string> clauses;
  for (const auto& [key, all] : values) {
    std::vector<std::string> words;
    for (const std::string& word : all) {
      if (words.size() <= most_words && std::ranges::count(words, word) == 0) words.push_back(word);
    }
    if (words.size() > most_words) words.back() = "...";
    clauses.push_back(fmt::format("{} {}", key, fmt::join(words, ", ")));
  }
  return fmt::format("{}", fmt::join(clauses, "; "));
}

}  // namespace

std::vector<TargetOfRun> targets_of_one_run(const std::vector<std::string>& names) {
  std::vector<TargetOfRun> targets;
  targets.reserve(names.size());
  for (const std::string& name : names) targets.push_back({name, targets.size()});
  return targets;
}

std::string result_table(const Results& results, const std::vector<TargetOfRun>& targets) {
  std::string text = measured_part(results, targets);
  for (const std::string& disturbance : results.disturbances)
    text += fmt::format("The machine was busy, so these figures may be low: {}.\n\n", disturbance);
  for (const Result& result : results.rows) {
    if (const auto error = result.error()) {
      text += fmt::format("FAILED {}\n    {}\n\n", result.name.text(), *error);
    }
  }
  Groups<const RowName*> reasons;
  for (const Omission& omission : results.unavailable) reasons.add(omission.reason, &omission.name);
  if (!results.unavailable.empty()) text += "unavailable\n";
  for (const auto& [reason, names] : reasons) {
    text += fmt::format("  {}\n      {}\n", summary(names, targets.size() > 1), reason);
  }
  return text;
}

}  // namespace sluice::bench
