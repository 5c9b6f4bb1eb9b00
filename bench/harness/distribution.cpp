#include "harness/distribution.hpp"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "base/fail.hpp"

namespace sluice::bench {

Distribution Distribution::parse(std::string_view text) {
  constexpr std::string_view skewed = "zipf:";
  constexpr double steepest = 10;
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  if (lower == "uniform") return {};
  if (lower == "sequential") return {Kind::sequential};
  if (lower.starts_with(skewed)) {
    double exponent = 0;
    const char* end = lower.data() + lower.size();
    if (std::from_chars(lower.data() + skewed.size(), end, exponent).ptr == end && exponent > 0 &&
        exponent <= steepest)
      return {Kind::zipf, exponent};
  }
  detail::fail(
      ErrorKind::invalid_argument,
      "--distribution: '{}' is not uniform, sequential, or zipf:S with S above 0 and at most {}",
      text, steepest);
}

std::string Distribution::text() const {
  if (kind == Kind::zipf) return fmt::format("zipf:{}", exponent);
  return kind == Kind::uniform ? "uniform" : "sequential";
}

Draw::Draw(Distribution distribution, std::uint64_t places, std::uint64_t seed)
    : distribution_(distribution),
      places_(places),
      seed_(seed),
      spread_(static_cast<std::uint64_t>(0.618 * static_cast<double>(places))) {
  while (std::gcd(spread_, places) != 1) ++spread_;
}

}  // namespace sluice::bench
