#pragma once

#include <vector>

#include "memory/strided_memory.hpp"
#include "plan/segments.hpp"

namespace sluice::detail {

/// Puts copies between a transfer's memory and a packed buffer into a stream, in as few calls of
/// the runtime as it can. The device is current for every call.
class PackedCopies {
 public:
  explicit PackedCopies(Device device) : device_(device) {}

  /// Loads the kernel that short rows go through, if `segments` has such. That may wait for the
  /// device, which the threads that put the copies in must not.
  static void prepare(const Segments& segments, Space space, Device device);

  /// `packed` holds `part` back to back. Some of the copies wait for `flush`.
  void add(Direction direction, const Segments& segments, Extent part, std::byte* packed,
           StreamHandle stream);
  void flush(StreamHandle stream);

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

  /// False if the copy engine has to do it.
  bool add_by_kernel(Direction direction, const Segments& segments, Extent part, std::byte* packed,
                     StreamHandle stream);

  Device device_;
  std::vector<Copy> held_back_;
};

/// One such copy for all of `memory`, which `packed` holds in the order of its strides.
void copy_strided(Direction direction, const StridedMemory& memory, std::byte* packed,
                  StreamHandle stream);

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
