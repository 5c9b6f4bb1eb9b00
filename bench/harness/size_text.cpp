#include "harness/size_text.hpp"

#include <array>
#include <cctype>
#include <charconv>
#include <limits>
#include <optional>
#include <regex>

#include "base/fail.hpp"

namespace sluice::bench {
namespace {

std::optional<std::uint64_t> whole_number(std::string_view digits) {
  std::uint64_t value = 0;
  const char* end = digits.data() + digits.size();
  const auto parsed = std::from_chars(digits.data(), end, value);
  if (parsed.ec != std::errc{} || parsed.ptr != end) return std::nullopt;
  return value;
}

}  // namespace

std::uint64_t parse_size(std::string_view option, std::string_view text) {
  static const std::regex form(R"( *(\d+)(\.\d+)? *(?:([kmgtp])(?:i?b)?|b)? *)", std::regex::icase);
  // The matcher recurses once for each character.
  constexpr std::size_t longest = 64;
  const std::string copy(text);
  std::smatch parts;
  if (copy.size() > longest || !std::regex_match(copy, parts, form) ||
      (parts[2].matched && !parts[3].matched)) {
    detail::fail(ErrorKind::invalid_argument,
                 "{}: '{}' is not a size; write it like 4096, 4k, 64MiB or 1.5G", option, text);
  }
  const std::size_t power =
      parts[3].matched
          ? 1 + std::string_view("kmgtp").find(static_cast<char>(std::tolower(*parts[3].first)))
          : 0;
  const std::uint64_t unit = std::uint64_t{1} << (10 * power);
  const auto whole = whole_number(parts.str(1));
  if (!whole || *whole > std::numeric_limits<std::int64_t>::max() / unit) {
    detail::fail(ErrorKind::invalid_argument, "{}: '{}' is too large", option, text);
  }
  const long double fraction = parts[2].matched ? std::stold(parts.str(2)) : 0;
  return *whole * unit + static_cast<std::uint64_t>(fraction * static_cast<long double>(unit));
}

std::vector<std::uint64_t> parse_sweep(std::string_view option, std::string_view text) {
  const std::size_t colon = text.find(':');
  const std::uint64_t first = parse_size(option, text.substr(0, colon));
  const std::uint64_t last =
      colon == std::string_view::npos ? first : parse_size(option, text.substr(colon + 1));
  if (first == 0) detail::fail(ErrorKind::invalid_argument, "{}: a size must be above 0", option);
  if (first > last) {
    detail::fail(ErrorKind::invalid_argument, "{}: '{}' runs backwards; write MIN:MAX", option,
                 text);
  }
  std::vector<std::uint64_t> sizes;
  for (std::uint64_t size = first; size < last; size *= 2) sizes.push_back(size);
  sizes.push_back(last);
  return sizes;
}

std::uint64_t parse_count(std::string_view option, std::string_view text, std::uint64_t least,
                          std::uint64_t most) {
  const auto value = whole_number(text);
  if (value && *value >= least && *value <= most) return *value;
  detail::fail(ErrorKind::invalid_argument, "{}: '{}' is not a whole number from {} to {}", option,
               text, least, most);
}

std::string size_text(std::uint64_t bytes) {
  static constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB"};
  std::size_t unit = 0;
  for (; bytes != 0 && bytes % 1024 == 0 && unit + 1 < units.size(); ++unit) bytes /= 1024;
  return fmt::format("{} {}", bytes, units.at(unit));
}

}  // namespace sluice::bench
