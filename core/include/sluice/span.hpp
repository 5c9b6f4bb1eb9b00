#pragma once

#include <cstddef>
#include <type_traits>

#include <sluice/space.hpp>

namespace sluice {

/// Asks the GPU runtimes which memory space holds an address. The first call starts the runtimes.
/// @param pointer The address.
/// @return The space, which is `Space::host` if no runtime knows the address.
[[nodiscard]] Space space_of(const void* pointer);

/// A contiguous range of bytes in any memory space. Use it as `Span` or `ConstSpan`.
///
/// A span does not own its memory. Its constructors check nothing; a transfer throws
/// `invalid_argument` if a span of nonzero size is null, or names a GPU space that does not hold
/// it.
/// @tparam Void `void` for writable memory, or `const void` for read-only memory.
template <class Void>
class BasicSpan {
 public:
  /// Constructs a span in a known memory space.
  /// @param data The address of the first byte.
  /// @param size The number of bytes.
  /// @param space The memory space that holds the bytes.
  BasicSpan(Void* data, std::size_t size, Space space) : data_(data), size_(size), space_(space) {}

  /// Constructs a span, and finds its memory space with space_of(), which starts the GPU runtimes.
  /// @param data The address of the first byte.
  /// @param size The number of bytes.
  BasicSpan(Void* data, std::size_t size) : BasicSpan(data, size, space_of(data)) {}

  /// Converts a `Span` to a `ConstSpan`.
  /// @param other The span to convert.
  template <class Other, class = std::enable_if_t<std::is_convertible_v<Other*, Void*>>>
  BasicSpan(const BasicSpan<Other>& other) : BasicSpan(other.data(), other.size(), other.space()) {}

  /// Returns the address of the first byte.
  [[nodiscard]] Void* data() const noexcept { return data_; }
  /// Returns the number of bytes.
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  /// Returns the memory space that holds the bytes.
  [[nodiscard]] Space space() const noexcept { return space_; }

 private:
  Void* data_;
  std::size_t size_;
  Space space_;
};

/// A contiguous range of writable bytes.
using Span = BasicSpan<void>;
/// A contiguous range of read-only bytes.
using ConstSpan = BasicSpan<const void>;

}  // namespace sluice
