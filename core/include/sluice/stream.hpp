#pragma once

#include <sluice/space.hpp>

namespace sluice {

/// A GPU stream that a transfer is ordered with. It takes the place of a Kokkos execution space
/// instance in the calls that need no Kokkos.
///
/// `Stream{}` names no stream, so a transfer that takes it waits for nothing. A Stream does not own
/// its handle.
///
/// In a Kokkos program, `sluice::stream_of(exec)` returns the stream and the device of an execution
/// space instance. A host execution space has no stream, so `stream_of` fences it and returns
/// `Stream{}`.
struct Stream {
  /// The runtime that owns the stream. `Backend::host` means that there is no stream.
  Backend backend = Backend::host;
  /// The `cudaStream_t` or `hipStream_t`. Null is the default stream.
  void* handle = nullptr;
  /// The index of the stream's device. -1 is the calling thread's current device.
  int device = -1;

  /// Wraps a CUDA stream.
  /// @param handle A `cudaStream_t`. Null is the default stream.
  /// @param device The index of the stream's device. -1 is the calling thread's current device.
  static Stream cuda(void* handle, int device = -1) { return {Backend::cuda, handle, device}; }

  /// Wraps a HIP stream.
  /// @param handle A `hipStream_t`. Null is the default stream.
  /// @param device The index of the stream's device. -1 is the calling thread's current device.
  static Stream hip(void* handle, int device = -1) { return {Backend::hip, handle, device}; }
};

}  // namespace sluice
