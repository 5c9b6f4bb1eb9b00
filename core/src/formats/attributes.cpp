#include <sluice/attributes.hpp>

#include <charconv>

#include "formats/description.hpp"

namespace sluice {
namespace {

template <class Number>
std::optional<long double> parse_number(const std::string& text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace

const Attributes::Value& Attributes::find(const std::string& name) const {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  detail::fail(ErrorKind::invalid_argument, "there is no attribute {}; the attributes are: {}",
               detail::in_quotes(name), detail::quoted_keys(values_));
}

std::vector<long double> Attributes::numbers(const std::string& name) const {
  const auto as_numbers = [&]<class Held>(const Held& held) -> std::vector<long double> {
    if constexpr (std::is_arithmetic_v<Held>) {
      return {static_cast<long double>(held)};
    } else if constexpr (detail::is_list<Held>) {
      return {held.begin(), held.end()};
    } else {
      // Parsing "-0" as an integer would lose its sign.
      if (held == "-0") return {-0.0L};
      for (const auto parse :
           {parse_number<std::int64_t>, parse_number<std::uint64_t>, parse_number<double>}) {
        if (const auto parsed = parse(held)) return {*parsed};
      }
      refuse(name);
    }
  };
  return std::visit(as_numbers, find(name));
}

std::string Attributes::text(const std::string& name) const {
  return detail::attribute_text(find(name));
}

void Attributes::refuse(const std::string& name) const {
  detail::fail(ErrorKind::invalid_argument,
               "the attribute {} is {}, which the type that was asked for cannot hold",
               detail::in_quotes(name), detail::in_quotes(text(name)));
}

}  // namespace sluice
