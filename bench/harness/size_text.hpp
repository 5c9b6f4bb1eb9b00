#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::bench {

/// Accepts forms such as 4096, 4k, 4KB, 4KiB and 1.5G. All units are powers of 1024. `option` is
/// the name for error messages.
[[nodiscard]] std::uint64_t parse_size(std::string_view option, std::string_view text);
/// Parses one size, or MIN:MAX, which means MIN, 2 MIN, 4 MIN and so on, and finally MAX. No size
/// may be 0.
[[nodiscard]] std::vector<std::uint64_t> parse_sweep(std::string_view option,
                                                     std::string_view text);
/// Parses a decimal integer in [`least`, `most`].
[[nodiscard]] std::uint64_t parse_count(std::string_view option, std::string_view text,
                                        std::uint64_t least, std::uint64_t most);

/// Formats `bytes` exactly, in the largest unit that divides it: "256 MiB", "1000 B".
[[nodiscard]] std::string size_text(std::uint64_t bytes);

}  // namespace sluice::bench
