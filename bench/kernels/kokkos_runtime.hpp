#pragma once

#include <optional>
#include <string>

#include <sluice/space.hpp>

// Access to Kokkos for files that do not include its headers.
namespace sluice::bench {

/// The Kokkos version and the name of the default execution space.
[[nodiscard]] std::string kokkos_text();

/// Why this build cannot run kernels on `space` on this machine; empty if it can.
[[nodiscard]] std::optional<std::string> why_no_kernels(Space space);

/// Unsets KOKKOS_PROFILE_LIBRARY if KOKKOS_TOOLS_LIBS is set, since Kokkos aborts if the two
/// disagree. Call it before any thread has started.
void choose_one_kokkos_tool();

/// Initializes and finalizes Kokkos. That happens once per process, and only if a suite needs
/// Kokkos.
class KokkosRuntime {
 public:
  /// Initializes Kokkos on the current device.
  KokkosRuntime();
  KokkosRuntime(const KokkosRuntime&) = delete;
  KokkosRuntime& operator=(const KokkosRuntime&) = delete;
  ~KokkosRuntime();
};

}  // namespace sluice::bench
