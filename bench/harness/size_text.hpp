#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::bench {

/// Takes 4096, 4k, 4KB, 4KiB and 1.5G, all binary. `option` is for messages.
[[nodiscard]] std::uint64_t parse_size(std::string_view option, std::string_view text);
/// A size, or MIN:MAX for MIN and its doublings up to and including MAX. None may be 0.
[[nodiscard]] std::vector<std::uint64_t> parse_sweep(std::string_view option,
                                                     std::string_view text);
/// A whole decimal number from `least` to `most`.
[[nodiscard]] std::uint64_t parse_count(std::string_view option, std::string_view text,
                                        std::uint64_t least, std::uint64_t most);

/// Exact, in the largest unit that divides it: "256 MiB", "1000 B".
[[nodiscard]] std::string size_text(std::uint64_t bytes);

}  // namespace sluice::bench
