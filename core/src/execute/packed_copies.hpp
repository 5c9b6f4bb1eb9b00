#pragma once

#include <vector>

#include "memory/device.hpp"
#include "plan/segments.hpp"

namespace sluice::detail {

/// Puts copies between a transfer's memory and a packed buffer into a stream, in as few calls of
/// the runtime as it can. The device is current for every call.
class PackedCopies {
 public:
  explicit PackedCopies(Device device) : runtime_(*device.runtime) {}

  /// `packed` holds `part` back to back. Some of the copies wait for `flush`.
  void add(Direction direction, const Segments& segments, Extent part, std::byte* packed,
           StreamHandle stream) {
    segments.for_each_block(part, [&](std::uint64_t position, const Pitched& block) {
      std::byte* staged = packed + (position - part.offset);
      if (block.bytes() > block.width)
        return runtime_.copy_pitched(direction, block, staged, stream);
      held_back_.push_back(direction == Direction::read ? Copy{block.start, staged, block.width}
                                                        : Copy{staged, block.start, block.width});
      if (held_back_.size() == most_held_back) flush(stream);
    });
  }

  void flush(StreamHandle stream) {
    if (!held_back_.empty()) runtime_.copy_many(held_back_, stream);
    forget();
  }

  /// After a failure.
  void forget() { held_back_.clear(); }

  void copy(Direction direction, const Segments& segments, Extent part, std::byte* packed,
            StreamHandle stream) {
    add(direction, segments, part, packed, stream);
    flush(stream);
  }

 private:
  /// The engine starts on the first of many while the rest are being put in.
  static constexpr std::size_t most_held_back = 4096;

  Runtime& runtime_;
  std::vector<Copy> held_back_;
};

/// The same for host memory, by the calling thread.
inline void copy_packed_by_cpu(Direction direction, const Segments& segments, Extent part,
                               std::byte* packed) {
  segments.for_each_place(part, [&](Extent place, std::byte* memory) {
    std::byte* staged = packed + (place.offset - part.offset);
    direction == Direction::read ? std::copy_n(staged, place.size, memory)
                                 : std::copy_n(memory, place.size, staged);
  });
}

}  // namespace sluice::detail
