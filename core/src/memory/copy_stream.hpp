#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "memory/device.hpp"

namespace sluice::detail {

/// A borrowed stream of Sluice's own, with marks that tell how far its copies have come.
/// One thread uses it at a time, with its device current. Destruction waits for the copies, so
/// declare it after the memory that they touch.
class CopyStream {
 public:
  explicit CopyStream(Device device);
  CopyStream(const CopyStream&) = delete;
  CopyStream& operator=(const CopyStream&) = delete;
  ~CopyStream();

  /// The stream itself, for work that is about to be put into it.
  [[nodiscard]] StreamHandle enqueueing();
  /// Whether a reset of the device has ended the stream.
  [[nodiscard]] bool has_ended() const;

  void copy(void* to, const void* from, std::size_t size);
  void fill(void* memory, std::byte value, std::size_t size);
  /// Moves managed memory to `device`, or to the host if there is none.
  void prefetch(const void* memory, std::size_t size, std::optional<int> device);
  /// Waits for everything so far, and drops the marks.
  void finish();

  /// `reached` returns `value` once everything before this call has ended.
  void mark(std::size_t value);
  /// Takes the oldest mark, if the stream has passed it.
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
