#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace sluice {

enum class Backend { host, cuda, hip };

/// Where bytes land.
enum class Space { host, cuda, cuda_pinned, cuda_managed, hip, hip_pinned, hip_managed };

inline constexpr std::array all_spaces{Space::host,         Space::cuda, Space::cuda_pinned,
                                       Space::cuda_managed, Space::hip,  Space::hip_pinned,
                                       Space::hip_managed};

[[nodiscard]] std::string_view to_string(Backend backend);
[[nodiscard]] std::string_view to_string(Space space);
/// The inverse of `to_string`, in any letter case.
[[nodiscard]] Space parse_space(std::string_view name);
[[nodiscard]] Backend backend_of(Space space);

/// Why this build or machine cannot use `space`; nothing if it can.
[[nodiscard]] std::optional<std::string> why_unavailable(Space space);

}  // namespace sluice
