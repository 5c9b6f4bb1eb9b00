#pragma once

#include <array>
#include <string_view>

namespace sluice::bench {

/// How a kernel accesses stored bytes. `resident`: they were read into its memory beforehand.
/// `cached`: through a `CachedArray`. `mapped`: through a mapping of the file. `direct`: through a
/// `KernelReader`.
enum class KernelAccess { resident, cached, mapped, direct };

constexpr std::string_view to_string(KernelAccess access) {
  constexpr std::array names{"resident", "cached", "mapped", "direct"};
  return names.at(static_cast<std::size_t>(access));
}

}  // namespace sluice::bench
