#include <sluice/options.hpp>
#include <sluice/receipt.hpp>

#include "base/names.hpp"

namespace sluice {

std::string_view to_string(Path path) {
  static constexpr std::array<std::string_view, all_paths.size()> names{
      "auto", "naive", "staged", "mapped", "direct", "cufile", "hipfile"};
  return names.at(static_cast<std::size_t>(path));
}

Path parse_path(std::string_view name) { return detail::parse_name("path", name, all_paths); }

std::string_view to_string(Route route) {
  static constexpr std::array<std::string_view, all_routes.size()> names{"naive",
                                                                         "staged",
                                                                         "mapped",
                                                                         "o-direct",
                                                                         "dma",
                                                                         "p2p",
                                                                         "gds",
                                                                         "cufile-compat",
                                                                         "cufile-unknown",
                                                                         "emulated",
                                                                         "direct-unproven",
                                                                         "decoded",
                                                                         "hipfile-direct",
                                                                         "hipfile-compat",
                                                                         "hipfile-unknown"};
  return names.at(static_cast<std::size_t>(route));
}

}  // namespace sluice
