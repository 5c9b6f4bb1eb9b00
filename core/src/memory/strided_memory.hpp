#pragma once

#include "base/layouts.hpp"
#include "memory/device.hpp"

namespace sluice::detail {

/// A `StridedLayout` at an address.
struct StridedMemory {
  /// Returns the memory of `box`, whose indices are relative to this memory's first element.
  [[nodiscard]] StridedMemory part(const IndexBox& box) const {
    StridedMemory some = *this;
    some.data += offset_by(layout.strides, box.start);
    some.layout.extents = box.extents;
    return some;
  }
  [[nodiscard]] StridedSpan span() const { return {{data, layout.bytes(), space}, layout}; }

  std::byte* data;
  StridedLayout layout;
  Space space;
  Device device;
};

}  // namespace sluice::detail
