#pragma once

#include <cstddef>
#include <memory>

#include <sluice/span.hpp>
#include <sluice/stream.hpp>

namespace sluice {

#if defined(__aarch64__)
/// The alignment of a Buffer and of aligned_view(), in bytes: the largest page size on AArch64.
inline constexpr std::size_t buffer_alignment = 65536;
#else
/// The alignment of a Buffer and of aligned_view(), in bytes. It is the largest page size of the
/// architecture: 4096, or 65536 on AArch64. The path `direct` can use such memory in place.
inline constexpr std::size_t buffer_alignment = 4096;
#endif

/// An allocation of uninitialized memory in any space, aligned to `buffer_alignment`. It can be
/// moved, but not copied.
///
/// A Buffer converts to `Span` and `ConstSpan`. A Request, a Registration or a writer that uses the
/// memory keeps the allocation alive for as long as it needs it, even if the Buffer is destroyed.
class Buffer {
 public:
  /// Allocates memory on the calling thread's current device.
  /// @param space The memory space.
  /// @param size The number of bytes.
  /// @throws sluice::Error `unavailable` if this build or machine cannot use `space`.
  /// @throws sluice::Error `out_of_memory` if the allocation fails, is more managed memory than the
  ///   GPU has free, or is more pinned memory than the control group allows.
  Buffer(Space space, std::size_t size) : Buffer({}, space, size) {}

  /// Allocates memory on the device of a stream. It throws the same errors as the other
  /// constructor.
  /// @param on A stream that selects the device. A stream of another backend is ignored.
  /// @param space The memory space.
  /// @param size The number of bytes.
  Buffer(Stream on, Space space, std::size_t size);
  /// Takes over the memory of `other`, which becomes empty.
  /// @param other The object to move from.
  Buffer(Buffer&& other) noexcept;
  /// Releases this buffer's memory, and takes over the memory of `other`, which becomes empty.
  /// @param other The object to move from.
  Buffer& operator=(Buffer&& other) noexcept;
  /// Releases the memory. It is freed once nothing in Sluice uses it.
  ~Buffer();

  /// Returns the address of the first byte, or null if the buffer has been moved from.
  [[nodiscard]] std::byte* data() const noexcept;
  /// Returns the number of bytes, or 0 if the buffer has been moved from.
  [[nodiscard]] std::size_t size() const noexcept;
  /// Returns the memory space.
  [[nodiscard]] Space space() const noexcept { return space_; }

  /// Returns a part of the buffer.
  /// @param offset The position of the part's first byte.
  /// @param size The number of bytes in the part.
  /// @throws sluice::Error `invalid_argument` if the part extends past the end of the buffer.
  [[nodiscard]] Span span(std::size_t offset, std::size_t size) const;
  /// Returns the whole buffer as writable memory.
  operator Span() const { return {data(), size(), space_}; }
  /// Returns the whole buffer as read-only memory.
  operator ConstSpan() const { return {data(), size(), space_}; }

 private:
  class Allocation;
  Space space_;
  std::shared_ptr<Allocation> allocation_;
};

namespace detail {

/// Throws `out_of_memory` for an allocation that is unsafe to attempt: one whose size overflows,
/// exceeds the control group's memory if pinned, or exceeds the GPU's free memory if managed.
void require_room(Space space, std::size_t count, std::size_t value_size, Stream on = {});

/// Returns a reference that keeps the allocation of the `Buffer` that contains `memory` alive, or
/// null if no `Buffer` contains it.
[[nodiscard]] std::shared_ptr<const void> buffer_around(ConstSpan memory);

}  // namespace detail
}  // namespace sluice
