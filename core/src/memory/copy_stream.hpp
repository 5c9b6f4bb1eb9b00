#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "memory/device.hpp"

namespace sluice::detail {

/// A stream borrowed from Sluice's pool, with marks (events) that track the progress of its copies.
/// One thread at a time may use it, with the device current. The destructor waits for the copies,
/// so declare a CopyStream after the memory that the copies access.
class CopyStream {
 public:
  explicit CopyStream(Device device);
  CopyStream(const CopyStream&) = delete;
  CopyStream& operator=(const CopyStream&) = delete;
  ~CopyStream();

  /// Returns the stream's handle, for a caller that is about to enqueue work.
  [[nodiscard]] StreamHandle enqueueing();
  /// Whether a device reset has destroyed the stream.
  [[nodiscard]] bool has_ended() const;

  void copy(void* to, const void* from, std::size_t size);
  void fill(void* memory, std::byte value, std::size_t size);
  /// Moves managed memory to `device`, or to the host if there is none.
  void prefetch(const void* memory, std::size_t size, std::optional<int> device);
  /// Waits for all enqueued work, and drops the marks.
  void finish();

  /// Adds a mark. `reached` returns `value` once all work before the mark has finished.
  void mark(std::size_t value);
  /// Removes the oldest mark and returns its value, if the stream has passed it.
  [[nodiscard]] std::optional<std::size_t> reached();
  [[nodiscard]] std::size_t marks_pending() const;

 private:
  struct Resources;
  class Idle;

  std::unique_ptr<Resources> own_;
  bool busy_ = false;
};

/// One blocking copy by `device`, which need not be current.
void copy_and_wait(Device device, void* to, const void* from, std::size_t size);

}  // namespace sluice::detail
