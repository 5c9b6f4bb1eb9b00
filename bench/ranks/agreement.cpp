#include "ranks/agreement.hpp"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

namespace sluice::bench {
namespace {

/// Whether an omission applies to `row`. An omission's name may have only some of the row's parts.
bool covers(const RowName& omitted, const std::string& row) {
  const std::string parts = "/suite:" + row + "/";
  return std::all_of(omitted.parts().begin(), omitted.parts().end(), [&](const auto& part) {
    return parts.find(fmt::format("/{}:{}/", part.first, omitted.word(part.first))) !=
           std::string::npos;
  });
}

}  // namespace

Place place_among(Ranks& ranks, const std::string& key) {
  const std::vector<std::string> keys = ranks.exchange([&] { return key; });
  return {static_cast<unsigned>(std::count(keys.begin(), keys.begin() + ranks.rank(), key)),
          static_cast<unsigned>(std::count(keys.begin(), keys.end(), key))};
}

std::string host_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

std::string name_for_rank(const std::string& pattern, int rank) {
  std::string name;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const std::string_view two = std::string_view(pattern).substr(at, 2);
    if (two == "%r" || two == "%h") {
      name += two == "%r" ? std::to_string(rank) : host_name();
      ++at;
    } else {
      name += pattern[at];
    }
  }
  return name;
}

void agree_on_rows(Ranks& ranks, std::vector<Row>& rows, std::vector<Omission>& unavailable) {
  if (ranks.count() == 1) return;
  nlohmann::json names = nlohmann::json::array();
  for (const Row& row : rows) names.push_back(row.name.text());
  std::string command;
  nlohmann::json::to_cbor(names, command);

  // Rank 0 sends its rows, and each rank answers with those that it lacks. A row that rank 0 lacks
  // is already among its omissions, and never runs.
  const auto answers = ranks.round(command, [&](const std::string& leaders) {
    std::set<std::string> own(names.begin(), names.end());
    std::map<std::string, std::string> lacking;
    for (const std::string name : nlohmann::json::from_cbor(leaders)) {
      if (own.contains(name)) continue;
      const auto omission =
          std::find_if(unavailable.begin(), unavailable.end(),
                       [&](const Omission& one) { return covers(one.name, name); });
      lacking[name] =
          omission != unavailable.end() ? omission->reason : "its target has another size";
    }
    std::string answer;
    nlohmann::json::to_cbor(lacking, answer);
    return answer;
  });
  for (std::size_t rank = 1; rank < answers.size(); ++rank) {
    const auto lacking = nlohmann::json::from_cbor(answers[rank]);
    std::erase_if(rows, [&](const Row& row) {
      const auto reason = lacking.find(row.name.text());
      if (reason == lacking.end()) return false;
      unavailable.push_back(
          {row.name, fmt::format("rank {}: {}", rank, reason->get<std::string>())});
      return true;
    });
  }
  for (Row& row : rows)
    row.name = row.name.with("ranks", static_cast<std::uint64_t>(ranks.count()));
  for (Omission& omission : unavailable)
    omission.name = omission.name.with("ranks", static_cast<std::uint64_t>(ranks.count()));
}

}  // namespace sluice::bench
