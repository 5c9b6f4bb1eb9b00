#include "harness/table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "harness/size_text.hpp"
#include "harness/statistics.hpp"

namespace sluice::bench {
namespace {

/// Groups that keep the order in which their keys first came.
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
  for (const char* key : {"residency", "sync", "work", "distribution"}) {
    if (!name.word(key).empty()) text += fmt::format(", {}:{}", key, name.word(key));
  }
  return text;
}

/// Rows under one heading do the same job.
std::string heading(const RowName& name) {
  return name.number("ranks") == 0
             ? job_of(name)
             : fmt::format("{}, on {} ranks", job_of(name), name.number("ranks"));
}

/// What tells a row from the others under its heading.
std::string label(const RowName& name, const std::vector<std::string>& targets) {
  std::string text = name.word("path");
  if (!name.word("form").empty()) text += fmt::format(" {}", name.word("form"));
  if (name.number("segment") != 0) text += fmt::format(" of {}", size_text(name.number("segment")));
  if (name.number("capacity") != 0)
    text += fmt::format(" in {}", size_text(name.number("capacity")));
  if (name.word("registration") == "held") text += " (registration held)";
  if (name.word("call") == "first") text += " (first call)";
  for (const char* key : {"threads", "teams", "depth", "batch", "side"}) {
    if (name.number(key) != 0) text += fmt::format(" {}:{}", key, name.number(key));
  }
  for (const char* key : {"buffering", "overlap"}) {
    if (!name.word(key).empty()) text += fmt::format(" {}:{}", key, name.word(key));
  }
  if (name.number("piece") != 0) text += " piece:" + size_text(name.number("piece"));
  const std::uint64_t target = name.number("target");
  if (name.number("members") != 0) {
    text += fmt::format(" on targets {} to {}, stripe {}", target,
                        target + name.number("members") - 1, size_text(name.number("stripe")));
  } else if (targets.size() > 1 && target < targets.size() && !is_ceiling(name)) {
    text += fmt::format(" on target {} ({})", target, targets[target]);
  }
  return text;
}

/// Every route that carried at least a hundredth of the bytes.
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

std::vector<Column> columns_for(const Result& example, std::optional<double> ceiling) {
  const bool moves_data = example.name.number("size") > 0;
  const bool has_percentiles = !example.values("p50_us").empty();
  std::vector<Column> columns;
  if (moves_data) columns.push_back(figure_column("GB/s", "bytes_per_second", 1e9, 2));
  if (is_mapping(example.name)) {
    columns.push_back(
        {"us each", [](const Result& row) { return fmt::format("{:.1f}", 1e6 / iops(row)); }});
  } else if (example.name.word("suite") == "pipeline") {
    columns.push_back(figure_column("solve ms", "seconds_to_solution", 1e-3, 1));
    columns.push_back(figure_column("I/O ms", "io_seconds", 1e-3, 1));
    columns.push_back(figure_column("work ms", "compute_seconds", 1e-3, 1));
    columns.push_back(figure_column("hidden %", "io_hidden_fraction", 0.01, 0));
  } else if (example.name.word("suite") == "graph") {
    columns.push_back(
        {"solve ms", [](const Result& row) { return fmt::format("{:.1f}", 1e3 / iops(row)); }});
  } else if (has_percentiles || !moves_data || may_have_a_cache(example.name)) {
    columns.push_back(figure_column("k IOPS", "iops", 1e3, 1));
  } else {
    columns.push_back({"ceiling", [ceiling](const Result& row) {
                         return ceiling ? fmt::format("{:.0f}%", 100 * rate(row) / *ceiling) : "-";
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
                    std::optional<double> ceiling, const std::vector<std::string>& targets) {
  std::stable_sort(rows.begin(), rows.end(), [](const Result* left, const Result* right) {
    return std::pair(rate(*left), iops(*left)) > std::pair(rate(*right), iops(*right));
  });
  std::size_t width = 28;
  for (const Result* row : rows) width = std::max(width, label(row->name, targets).size());
  std::string text = title;
  if (ceiling) text += fmt::format(" (ceiling {:.2f} GB/s)", *ceiling / 1e9);
  text += fmt::format("\n  {:{}}", "path", width);
  const std::vector<Column> columns = columns_for(*rows.front(), ceiling);
  for (const Column& column : columns) text += fmt::format(" {:>9}", column.title);
  text += "  route\n";
  for (const Result* row : rows) {
    text += fmt::format("  {:{}}", label(row->name, targets), width);
    for (const Column& column : columns) text += fmt::format(" {:>9}", column.cell(*row));
    text += fmt::format("  {}\n", routes(*row));
  }
  return text + "\n";
}

std::string measured_part(const Results& results, const std::vector<std::string>& targets) {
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
    // A ceiling stands in the heading of the rows that it bounds.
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

/// "read: path direct; space cuda, cuda-managed", from the parts of the names that share a reason.
std::string summary(const std::vector<const RowName*>& names) {
  std::vector<std::string> clauses;
  for (const char* key : {"suite", "path", "space", "cache"}) {
    std::vector<std::string> words;
    for (const RowName* name : names) {
      const std::string word = name->word(key);
      if (!word.empty() && std::find(words.begin(), words.end(), word) == words.end()) {
        words.push_back(word);
      }
    }
    if (!words.empty()) clauses.push_back(fmt::format("{} {}", key, fmt::join(words, ", ")));
  }
  return fmt::format("{}", fmt::join(clauses, "; "));
}

}  // namespace

std::string result_table(const Results& results, const std::vector<std::string>& target_names) {
  std::string text = measured_part(results, target_names);
  for (const Result& result : results.rows) {
    if (const auto error = result.error()) {
      text += fmt::format("FAILED {}\n    {}\n\n", result.name.text(), *error);
    }
  }
  Groups<const RowName*> reasons;
  for (const Omission& omission : results.unavailable) reasons.add(omission.reason, &omission.name);
  if (!results.unavailable.empty()) text += "unavailable\n";
  for (const auto& [reason, names] : reasons) {
    text += fmt::format("  {}\n      {}\n", summary(names), reason);
  }
  return text;
}

}  // namespace sluice::bench
