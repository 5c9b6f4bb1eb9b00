#include "runner/rank_sum.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "harness/statistics.hpp"

namespace sluice::bench {
namespace {

Measurement unpack(const std::string& packed) {
  const auto json = nlohmann::json::from_cbor(packed);
  Measurement own{.requests = json["requests"],
                  .bytes = json["bytes"],
                  .seconds = json["seconds"],
                  .cpu_seconds = json["cpu_seconds"],
                  .figures = json["figures"]};
  for (std::size_t i = 0; i < all_routes.size(); ++i)
    own.receipt.add(all_routes[i], json["routes"][i]);
  own.receipt.add_bounced(json["bounced"]);
  own.receipt.add_uncached(json["uncached"]);
  return own;
}

/// Combines one figure over the ranks. Fractions are averaged, `storage_read_bytes` is summed, and
/// times and sizes take the maximum.
double figure_over_ranks(const std::string& key, const std::vector<double>& values) {
  if (key.find("_fraction") != std::string::npos) return mean(values);
  if (key == "storage_read_bytes") return std::accumulate(values.begin(), values.end(), 0.0);
  return *std::max_element(values.begin(), values.end());
}

void add_spread(const std::vector<Measurement>& ranks, Measurement& sum) {
  const auto [fastest, slowest] = std::minmax_element(
      ranks.begin(), ranks.end(), [](const Measurement& left, const Measurement& right) {
        return left.seconds < right.seconds;
      });
  RankSpread& spread = sum.spread.emplace();
  spread.slowest = static_cast<unsigned>(slowest - ranks.begin());
  spread.fastest = static_cast<unsigned>(fastest - ranks.begin());
  sum.figures["slowest_rank_bytes_per_second"] =
      static_cast<double>(slowest->bytes) / slowest->seconds;
  sum.figures["fastest_rank_bytes_per_second"] =
      static_cast<double>(fastest->bytes) / fastest->seconds;
  const auto strays = [&](const Measurement& rank) {
    return rank.receipt.route() != ranks.front().receipt.route();
  };
  if (std::none_of(ranks.begin(), ranks.end(), strays)) return;
  for (const Measurement& rank : ranks)
    spread.routes.emplace_back(to_string(rank.receipt.route().value()));
}

}  // namespace

std::string pack(const Measurement& own) {
  nlohmann::json json{{"requests", own.requests},
                      {"bytes", own.bytes},
                      {"seconds", own.seconds},
                      {"cpu_seconds", own.cpu_seconds},
                      {"figures", own.figures},
                      {"bounced", own.receipt.bounced_bytes()},
                      {"uncached", own.receipt.uncached_bytes()}};
  for (const Route route : all_routes) json["routes"].push_back(own.receipt.bytes(route));
  std::string packed;
  nlohmann::json::to_cbor(json, packed);
  return packed;
}

Measurement sum_over_ranks(const std::vector<std::string>& packed) {
  std::vector<Measurement> ranks;
  std::map<std::string, std::vector<double>> figures;
  Measurement sum;
  for (const std::string& one : packed) {
    const Measurement& own = ranks.emplace_back(unpack(one));
    sum.requests += own.requests;
    sum.bytes += own.bytes;
    sum.seconds = std::max(sum.seconds, own.seconds);
    sum.cpu_seconds += own.cpu_seconds;
    sum.receipt += own.receipt;
    for (const auto& [key, value] : own.figures) figures[key].push_back(value);
  }
  for (const auto& [key, values] : figures) sum.figures[key] = figure_over_ranks(key, values);
  const auto bytes = static_cast<double>(sum.bytes);
  const auto share = [&](std::uint64_t part) {
    // Fewer bytes move for a compressed array.
    const std::uint64_t whole = std::min(sum.bytes, sum.receipt.bytes());
    return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
  };
  sum.figures["bytes_per_second"] = bytes / sum.seconds;
  // One iteration of a replay makes all the requests of its trace.
  const auto replayed = sum.figures.find("requests_replayed");
  const double each = replayed == sum.figures.end() ? 1 : replayed->second;
  sum.figures["iops"] = static_cast<double>(sum.requests) * each / sum.seconds;
  sum.figures["cpu_cores"] = sum.cpu_seconds / sum.seconds;
  sum.figures["bounced_fraction"] = share(sum.receipt.bounced_bytes());
  sum.figures["uncached_fraction"] = share(sum.receipt.uncached_bytes());
  if (ranks.size() > 1) add_spread(ranks, sum);
  return sum;
}

}  // namespace sluice::bench
