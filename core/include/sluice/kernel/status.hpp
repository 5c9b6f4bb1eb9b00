#pragma once

#include <cstdint>

namespace sluice {

/// What a call inside a kernel met. Every thread of the team gets the same, and anything but `ok`
/// makes `finish()` throw. The call's tiles, or the ranges that it wrote, may then hold anything.
enum class KernelStatus : std::uint32_t {
  ok,
  outside_target,
  /// The tile is not inside the reader's memory, or has gaps.
  outside_memory,
  /// A write to a `Storage` that was opened for reading, or a read into constant memory.
  read_only,
  /// The controller answered with an error status.
  drive_error,
  /// The controller has stopped answering, or answered nonsense. All later calls fail too.
  controller_lost,
};

}  // namespace sluice
