#include <sluice/receipt.hpp>

#include <algorithm>
#include <numeric>

namespace sluice {

std::uint64_t Receipt::bytes() const noexcept {
  return std::accumulate(by_route_.begin(), by_route_.end(), std::uint64_t{0});
}

std::uint64_t Receipt::bytes(Route route) const noexcept {
  return by_route_[static_cast<std::size_t>(route)];
}

std::optional<Route> Receipt::route() const noexcept {
  const auto* most = std::max_element(by_route_.begin(), by_route_.end());
  if (*most == 0) return std::nullopt;
  return static_cast<Route>(most - by_route_.begin());
}

Receipt& Receipt::operator+=(const Receipt& other) noexcept {
  for (const Route route : all_routes) add(route, other.bytes(route));
  bounced_ += other.bounced_;
  uncached_ += other.uncached_;
  return *this;
}

}  // namespace sluice
