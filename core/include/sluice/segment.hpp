#pragma once

#include <cstdint>

#include <sluice/span.hpp>

namespace sluice {

/// Some memory, and the offset at which its bytes are stored.
template <class Void>
struct BasicSegment {
  BasicSpan<Void> memory;
  std::uint64_t offset = 0;
};

using Segment = BasicSegment<void>;
using ConstSegment = BasicSegment<const void>;

}  // namespace sluice
