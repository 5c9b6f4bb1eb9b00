#pragma once

#include <span>
#include <vector>

#include <sluice/error.hpp>
#include <sluice/segment.hpp>

#include "memory/device.hpp"
#include "plan/segments.hpp"

namespace sluice::detail {

/// Those of a caller's segments that lie in one space and on one device, in the storage's order.
class SegmentList {
 public:
  /// Sorts a caller's segments into lists, and leaves out the empty ones. Throws, and names the
  /// segment, if one is malformed or two destinations overlap.
  template <class Void>
  [[nodiscard]] static std::vector<SegmentList> of(Direction direction,
                                                   std::span<const BasicSegment<Void>> given);

  /// It refers to this list's tables, which stay in place when the list is moved.
  [[nodiscard]] Segments segments() const;

  Space space = Space::host;
  Device device;
  /// The caller's segment that ends last in the storage, and its number.
  Extent last;
  std::size_t last_index = 0;

 private:
  void append(const ConstSegment& segment, std::size_t index);

  std::uint64_t size_ = 0;
  std::uint64_t end_of_previous_ = 0;
  std::byte* lowest_ = nullptr;
  std::uintptr_t highest_ = 0;
  std::vector<Anchor<std::uint64_t>> ranges_;
  std::vector<Anchor<std::byte*>> places_;
};

/// The same error, with the number of the segment that it is about.
[[nodiscard]] Error naming_segment(const Error& error, std::size_t index);

}  // namespace sluice::detail
