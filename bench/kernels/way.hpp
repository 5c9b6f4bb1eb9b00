#pragma once

#include <array>
#include <string_view>

namespace sluice::bench {

/// How a kernel comes by stored bytes: they have been read into its memory, or it uses a
/// `CachedArray`, a mapping in place, or a `KernelReader`.
enum class Way { resident, cached, mapped, direct };

constexpr std::string_view to_string(Way way) {
  constexpr std::array names{"resident", "cached", "mapped", "direct"};
  return names.at(static_cast<std::size_t>(way));
}

}  // namespace sluice::bench
