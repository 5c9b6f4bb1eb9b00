#include "formats/words.hpp"

#include <bit>

namespace sluice::detail {
namespace {

template <class Held>
void append_value(Words& words, const Held& held) {
  if constexpr (std::is_arithmetic_v<Held>) {
    words.push_back(std::bit_cast<std::uint64_t>(held));
  } else if constexpr (is_list<Held>) {
    words.push_back(held.size());
    for (const auto number : held) append_value(words, number);
  } else {
    append_text(words, held);
  }
}

/// Reads an attribute value whose variant index is `kind`.
template <std::size_t first = 0>
Attributes::Value take_value(WordReader& words, std::uint64_t kind) {
  if constexpr (first + 1 < std::variant_size_v<Attributes::Value>) {
    if (kind > first) return take_value<first + 1>(words, kind);
  }
  using Held = std::variant_alternative_t<first, Attributes::Value>;
  if constexpr (std::is_arithmetic_v<Held>) {
    return std::bit_cast<Held>(words.next());
  } else if constexpr (is_list<Held>) {
    Held list;
    for (const std::uint64_t word : words.list())
      list.push_back(std::bit_cast<typename Held::value_type>(word));
    return list;
  } else {
    return words.text();
  }
}

}  // namespace

void append_attributes(Words& words, const Attributes& attributes) {
  words.push_back(attributes.all().size());
  for (const auto& [name, value] : attributes.all()) {
    append_text(words, name);
    words.push_back(value.index());
    std::visit([&](const auto& held) { append_value(words, held); }, value);
  }
}

Attributes take_attributes(WordReader& words) {
  Attributes attributes;
  for (std::uint64_t count = words.next(); count > 0; --count) {
    const std::string name = words.text();
    attributes.set(name, take_value(words, words.next()));
  }
  return attributes;
}

}  // namespace sluice::detail
