#pragma once

#include <cstdint>

#include <sluice/span.hpp>

namespace sluice {

/// A range of memory and its position in a Storage, for `read_segments` and `write_segments`. Use
/// it as `Segment` or `ConstSegment`.
/// @tparam Void `void` for writable memory, or `const void` for read-only memory.
template <class Void>
struct BasicSegment {
  /// The memory, which the segment does not own. span_of() returns the memory of a View.
  BasicSpan<Void> memory;
  /// The position of the first byte in the Storage.
  std::uint64_t offset = 0;
};

/// A segment of writable memory, for reads and writes.
using Segment = BasicSegment<void>;
/// A segment of read-only memory, for writes.
using ConstSegment = BasicSegment<const void>;

}  // namespace sluice
