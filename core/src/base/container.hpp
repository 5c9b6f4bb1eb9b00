#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace sluice::detail {

/// The limits of the process's control groups (cgroups), as set by a container or a batch system.
struct ContainerLimits {
  /// Reads /proc and the cgroup files under `root`. Supports cgroup v1 and v2.
  explicit ContainerLimits(const std::filesystem::path& root = "/");

  /// The quota of CPU time, rounded up to whole CPUs.
  std::optional<unsigned> cpus;
  /// The memory limit, which includes the page cache. A process that needs more is killed.
  std::optional<std::uint64_t> memory_bytes;
};

/// Returns the limits of this process, which are read once, at the first call.
[[nodiscard]] const ContainerLimits& container_limits();

/// Throws `out_of_memory` if `bytes`, which the caller is about to touch or pin, cannot fit within
/// the memory limit.
void require_room_in_container(std::uint64_t bytes, const char* what);

}  // namespace sluice::detail
