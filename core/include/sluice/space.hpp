#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace sluice {

/// The runtime that owns a memory space or a stream.
enum class Backend {
  /// The CPU, with no GPU runtime.
  host,
  /// NVIDIA's CUDA runtime.
  cuda,
  /// AMD's HIP runtime.
  hip,
};

/// A memory space. `space_v` maps a Kokkos memory space to one of these values.
enum class Space {
  /// Ordinary, pageable host memory (`Kokkos::HostSpace`).
  host,
  /// CUDA device memory (`Kokkos::CudaSpace`).
  cuda,
  /// Host memory that is pinned for CUDA (`Kokkos::CudaHostPinnedSpace`).
  cuda_pinned,
  /// CUDA managed memory (`Kokkos::CudaUVMSpace`).
  cuda_managed,
  /// HIP device memory (`Kokkos::HIPSpace`).
  hip,
  /// Host memory that is pinned for HIP (`Kokkos::HIPHostPinnedSpace`).
  hip_pinned,
  /// HIP managed memory (`Kokkos::HIPManagedSpace`).
  hip_managed,
};

/// Every Space, whether or not this build and machine support it.
inline constexpr std::array all_spaces{Space::host,         Space::cuda, Space::cuda_pinned,
                                       Space::cuda_managed, Space::hip,  Space::hip_pinned,
                                       Space::hip_managed};

/// Returns the name of `backend`: "host", "cuda" or "hip".
/// @param backend A backend.
[[nodiscard]] std::string_view to_string(Backend backend);
/// Returns the name of `space`, with a hyphen in place of the underscore, as in "cuda-pinned".
/// @param space A memory space.
[[nodiscard]] std::string_view to_string(Space space);

/// Returns the Space that has a given name.
/// @param name A name as `to_string` returns it, in any letter case.
/// @throws sluice::Error `invalid_argument` if no space has that name.
[[nodiscard]] Space parse_space(std::string_view name);
/// Returns the runtime that owns `space`. Pinned memory belongs to its GPU runtime.
/// @param space A memory space.
[[nodiscard]] Backend backend_of(Space space);

/// Checks whether this build and machine can use a memory space. The call starts that space's GPU
/// runtime.
/// @param space The space to check.
/// @return The reason why the space cannot be used, or `std::nullopt` if it can.
[[nodiscard]] std::optional<std::string> why_unavailable(Space space);

}  // namespace sluice
