#pragma once

#include <span>
#include <vector>

#include <sluice/error.hpp>
#include <sluice/segment.hpp>

#include "memory/device.hpp"
#include "plan/segments.hpp"

namespace sluice::detail {

/// The caller's segments that share one memory space and one device, sorted by storage offset.
class SegmentList {
 public:
  /// Groups the caller's segments into lists, and drops empty segments. Throws, naming the segment,
  /// if a segment is malformed or two destinations overlap.
  template <class Void>
  [[nodiscard]] static std::vector<SegmentList> of(Direction direction,
                                                   std::span<const BasicSegment<Void>> given);

  /// The result refers to this list's tables. It stays valid when the list is moved.
  [[nodiscard]] Segments segments() const;

  Space space = Space::host;
  Device device;
  /// The storage range of the segment that ends last, and its index in the caller's array.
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

/// Returns `error` with the segment's index added to the message.
[[nodiscard]] Error naming_segment(const Error& error, std::size_t index);

}  // namespace sluice::detail
