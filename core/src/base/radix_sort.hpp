#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>
#include <vector>

namespace sluice::detail {

/// Sorts by a 64-bit key in linear time. With a comparison sort, validating a list of small
/// segments would take a large fraction of the transfer time.
template <class Item, class KeyOf>
void radix_sort(std::vector<Item>& items, const KeyOf& key_of) {
  constexpr unsigned digit_bits = 11;
  constexpr std::size_t digits = std::size_t{1} << digit_bits;
  if (items.size() < digits) return (void)std::ranges::sort(items, {}, key_of);
  std::uint64_t varying = 0;
  for (const Item& item : items) varying |= key_of(item) ^ key_of(items.front());
  std::vector<Item> other(items.size());
  while (varying != 0) {
    const int shift = std::countr_zero(varying);
    const auto digit_of = [&](const Item& item) { return key_of(item) >> shift & (digits - 1); };
    std::array<std::size_t, digits> places{};
    for (const Item& item : items) ++places[digit_of(item)];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), std::size_t{0});
    for (const Item& item : items) other[places[digit_of(item)]++] = item;
    items.swap(other);
    varying &= ~(std::uint64_t{digits - 1} << shift);
  }
}

}  // namespace sluice::detail
