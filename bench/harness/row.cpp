#include "harness/row.hpp"

#include "harness/statistics.hpp"

namespace sluice::bench {
namespace {

std::string to_text(const RowName::Value& value) {
  const auto* word = std::get_if<std::string>(&value);
  return word != nullptr ? *word : std::to_string(std::get<std::uint64_t>(value));
}

}  // namespace

RowName RowName::with(std::string_view key, std::string_view word) const {
  RowName longer = *this;
  longer.parts_.emplace_back(key, std::string(word));
  return longer;
}

RowName RowName::with(std::string_view key, std::uint64_t number) const {
  RowName longer = *this;
  longer.parts_.emplace_back(key, number);
  return longer;
}

std::string RowName::word(std::string_view key) const {
  for (const auto& [name, value] : parts_) {
    if (name == key) return to_text(value);
  }
  return {};
}

std::uint64_t RowName::number(std::string_view key) const {
  for (const auto& [name, value] : parts_) {
    if (name == key) return std::get<std::uint64_t>(value);
  }
  return 0;
}

std::string RowName::text() const {
  std::string text;
  for (const auto& [key, value] : parts_) {
    if (!text.empty()) text.append("/").append(key).append(":");
    text += to_text(value);
  }
  return text;
}

std::optional<std::string> Result::error() const {
  for (const Measurement& repetition : repetitions) {
    if (repetition.error) return repetition.error;
  }
  return std::nullopt;
}

Receipt Result::receipt() const {
  Receipt sum;
  for (const Measurement& repetition : repetitions) sum += repetition.receipt;
  return sum;
}

std::optional<RankSpread> Result::spread() const {
  std::multimap<double, RankSpread> by_rate;
  for (const Measurement& repetition : repetitions) {
    if (!repetition.spread) continue;
    if (!repetition.spread->routes.empty()) return repetition.spread;
    by_rate.emplace(repetition.figures.at("iops"), *repetition.spread);
  }
  if (by_rate.empty()) return std::nullopt;
  return std::next(by_rate.begin(), static_cast<std::ptrdiff_t>(by_rate.size() / 2))->second;
}

std::vector<double> Result::values(const std::string& figure) const {
  std::vector<double> values;
  for (const Measurement& repetition : repetitions) {
    const auto found = repetition.figures.find(figure);
    if (found != repetition.figures.end()) values.push_back(found->second);
  }
  return values;
}

std::optional<double> Result::noise_percent() const {
  if (error()) return std::nullopt;
  if (repetitions.size() > 1) return 100 * median_noise(values("iops"));
  const std::vector<double> told = values("noise_percent");
  return told.empty() ? std::nullopt : std::optional(told.front());
}

std::string Result::route(const Receipt& receipt) const {
  if (const auto most = receipt.route()) return std::string(to_string(*most));
  return route_without_bytes.empty() ? name.word("path") : route_without_bytes;
}

}  // namespace sluice::bench
