#pragma once

#include <vector>

#include "memory/strided_memory.hpp"
#include "plan/segments.hpp"

namespace sluice::detail {

/// Enqueues copies between a transfer's memory and a contiguous (packed) buffer, in as few runtime
/// calls as possible. The device must be current for every call.
class PackedCopies {
 public:
  explicit PackedCopies(Device device) : device_(device) {}

  /// Loads the kernel that copies short rows, if `segments` has short rows. Loading may wait for
  /// the device, which the threads that enqueue the copies must never do.
  static void prepare(const Segments& segments, Space space, Device device);

  /// Adds the copies for `part`, which `packed` holds contiguously. Some copies are deferred until
  /// `flush`.
  void add(Direction direction, const Segments& segments, Extent part, std::byte* packed,
           StreamHandle stream);
  void flush(StreamHandle stream);

  /// Drops the deferred copies, after a failure.
  void discard() { deferred_.clear(); }

  void copy(Direction direction, const Segments& segments, Extent part, std::byte* packed,
            StreamHandle stream) {
    add(direction, segments, part, packed, stream);
    flush(stream);
  }

 private:
  /// Limits the deferred copies, so that the copy engine starts while the rest are still being
  /// added.
  static constexpr std::size_t most_deferred = 4096;

  /// Copies with a kernel. Returns false if the copy engine must be used instead.
  bool add_by_kernel(Direction direction, const Segments& segments, Extent part, std::byte* packed,
                     StreamHandle stream);

  Device device_;
  std::vector<Copy> deferred_;
};

/// Enqueues a copy between all of `memory` and `packed`, which holds the elements in the order of
/// their strides.
void copy_strided(Direction direction, const StridedMemory& memory, std::byte* packed,
                  StreamHandle stream);

/// Copies between `packed` and a transfer's host memory, on the calling thread.
inline void copy_packed_by_cpu(Direction direction, const Segments& segments, Extent part,
                               std::byte* packed) {
  segments.for_each_place(part, [&](Extent place, std::byte* memory) {
    std::byte* staged = packed + (place.offset - part.offset);
    direction == Direction::read ? std::copy_n(staged, place.size, memory)
                                 : std::copy_n(memory, place.size, staged);
  });
}

}  // namespace sluice::detail
