#pragma once

#include <cstddef>
#include <memory>

#include <sluice/span.hpp>
#include <sluice/stream.hpp>

namespace sluice {

/// What `Buffer` and `aligned_view` align to, so that `direct` never has to bounce. It is the
/// largest page of the architecture.
#if defined(__aarch64__)
inline constexpr std::size_t buffer_alignment = 65536;
#else
inline constexpr std::size_t buffer_alignment = 4096;
#endif

/// Uninitialised memory in any space, on the calling thread's current device. A `Registration` or a
/// `Request` that uses the memory keeps it for as long as it needs it.
class Buffer {
 public:
  Buffer(Space space, std::size_t size) : Buffer({}, space, size) {}
  /// On the device of a stream.
  Buffer(Stream on, Space space, std::size_t size);
  Buffer(Buffer&& other) noexcept;
  Buffer& operator=(Buffer&& other) noexcept;
  ~Buffer();

  [[nodiscard]] std::byte* data() const noexcept;
  [[nodiscard]] std::size_t size() const noexcept;
  [[nodiscard]] Space space() const noexcept { return space_; }

  /// A part of the buffer. Throws if it does not fit.
  [[nodiscard]] Span span(std::size_t offset, std::size_t size) const;
  operator Span() const { return {data(), size(), space_}; }
  operator ConstSpan() const { return {data(), size(), space_}; }

 private:
  class Allocation;
  Space space_;
  std::shared_ptr<Allocation> allocation_;
};

namespace detail {

/// Throws `out_of_memory` for an allocation that must not even be tried.
void require_room(Space space, std::size_t count, std::size_t value_size, Stream on = {});

/// Keeps the memory of the `Buffer` that `memory` lies in, even past that Buffer's end. Null if it
/// lies in none.
[[nodiscard]] std::shared_ptr<const void> buffer_around(ConstSpan memory);

}  // namespace detail
}  // namespace sluice
