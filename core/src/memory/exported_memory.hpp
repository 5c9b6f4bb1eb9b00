#pragma once

#include "base/sizes.hpp"
#include "memory/device.hpp"

namespace sluice::detail {

/// The whole pages around some device memory, as a dma-buf.
struct ExportedMemory {
  /// Throws `unavailable` for memory that cannot be exported.
  explicit ExportedMemory(ConstSpan memory);

  /// The address range of the exported pages in this process.
  Extent pages;
  DmaBuf dma_buf;
};

/// Throws `unavailable` if no memory of `space` on `device` can be exported.
void require_exportable(Space space, Device device);

}  // namespace sluice::detail
