#pragma once

#include <sluice/space.hpp>

namespace sluice {

/// The GPU stream whose earlier work a transfer must follow. `Stream{}` follows nothing.
struct Stream {
  Backend backend = Backend::host;
  void* handle = nullptr;
  /// The stream's device; -1 means the calling thread's current one.
  int device = -1;

  /// `handle` is a `cudaStream_t`; null is the default stream.
  static Stream cuda(void* handle, int device = -1) { return {Backend::cuda, handle, device}; }
  /// `handle` is a `hipStream_t`; null is the default stream.
  static Stream hip(void* handle, int device = -1) { return {Backend::hip, handle, device}; }
};

}  // namespace sluice
