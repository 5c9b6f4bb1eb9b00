#pragma once

#include <cstdint>

namespace sluice {

/// The result of an I/O call inside a kernel.
///
/// Any value but `ok` also makes `KernelReader::finish()` or `CachedArray::finish()` throw. After a
/// failed call of KernelIo, the contents of its tiles, or of the ranges that it wrote, are
/// unspecified.
enum class KernelStatus : std::uint32_t {
  /// The call succeeded.
  ok,
  /// The range extends past the end of the target or the array. `finish()` throws `out_of_range`.
  outside_target,
  /// The tile has gaps or is not inside the KernelReader's View, or the destination of
  /// `CachedValues::read()` is not contiguous and row-major. `finish()` throws `invalid_argument`.
  outside_memory,
  /// The call writes to a Storage that is read-only or committed, or reads into a const View.
  /// `finish()` throws `invalid_argument`.
  read_only,
  /// The controller reported an error. `finish()` throws `io`, or `out_of_range` if the file has
  /// been truncated.
  drive_error,
  /// The controller has stopped answering, or sent an invalid completion. All later calls fail too,
  /// and tiles may keep changing until `finish()`, which throws `timeout` or `controller`.
  controller_lost,
};

}  // namespace sluice
