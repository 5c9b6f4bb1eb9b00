#pragma once

#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include <sluice/strided_layout.hpp>
#include <sluice/value_type.hpp>

namespace sluice {

/// An index or a shape, with one number per axis. Write it as a braced list of integers of any
/// types, such as `{x0, y0, 0}`.
class Indices : public std::vector<std::uint64_t> {
 public:
  /// Takes the numbers from a vector.
  /// @param values One number per axis.
  Indices(std::vector<std::uint64_t> values) : vector(std::move(values)) {}
  /// Takes one integer per axis, and converts each to `std::uint64_t`.
  /// @param values One number per axis.
  template <class... Integers, class = std::enable_if_t<(std::is_integral_v<Integers> && ...)>>
  Indices(Integers... values) {
    (push_back(static_cast<std::uint64_t>(values)), ...);
  }
};

namespace detail {

/// Validates a shape and its strides, which count elements. Empty `strides` mean row-major.
[[nodiscard]] StridedLayout layout_of(ValueType type, std::span<const std::uint64_t> shape,
                                      std::span<const std::uint64_t> strides);

}  // namespace detail

/// A strided, multidimensional array in any memory space, for programs that do not use Kokkos. Use
/// it as `ArraySpan` or `ConstArraySpan`.
///
/// It takes the place of a View in reads of stored arrays, and in SpanWriter, SpanCheckpoint and
/// SpanSeries. It does not own its memory.
/// @tparam Void `void` for writable memory, or `const void` for read-only memory.
template <class Void>
class BasicArraySpan {
 public:
  /// Describes an array whose element type is given at run time.
  /// @param type The element type.
  /// @param data The address of the element whose indices are all 0.
  /// @param space The memory space that holds the elements.
  /// @param shape The extent of each axis.
  /// @param strides The stride of each axis, in elements. By default, the array is row-major.
  /// @throws sluice::Error `invalid_argument` if there are more than `max_rank` axes, `strides` and
  ///   `shape` differ in length, a stride is negative, or the size overflows.
  BasicArraySpan(ValueType type, Void* data, Space space, const Indices& shape,
                 const Indices& strides = {})
      : BasicArraySpan(detail::layout_of(type, shape, strides), type, data, space) {}
  /// Like the constructor that takes a ValueType, but gets the element type from the pointer,
  /// through ValueTypeOf.
  /// @param data The address of the element whose indices are all 0.
  /// @param space The memory space that holds the elements.
  /// @param shape The extent of each axis.
  /// @param strides The stride of each axis, in elements. By default, the array is row-major.
  template <class Value, ValueType type = ValueTypeOf<std::remove_const_t<Value>>::value>
  BasicArraySpan(Value* data, Space space, const Indices& shape, const Indices& strides = {})
      : BasicArraySpan(type, data, space, shape, strides) {}
  /// Converts an `ArraySpan` to a `ConstArraySpan`.
  /// @param other The span to convert.
  template <class Other, class = std::enable_if_t<std::is_convertible_v<Other*, Void*>>>
  BasicArraySpan(const BasicArraySpan<Other>& other)
      : BasicArraySpan(other.layout(), other.type(), other.data(), other.space()) {}

  /// Returns the element type.
  [[nodiscard]] ValueType type() const noexcept { return type_; }
  /// Returns the address of the element whose indices are all 0.
  [[nodiscard]] Void* data() const noexcept { return data_; }
  /// Returns the memory space that holds the elements.
  [[nodiscard]] Space space() const noexcept { return space_; }
  /// Returns the extent of each axis.
  [[nodiscard]] std::vector<std::uint64_t> shape() const {
    return {layout_.extents.end() - layout_.rank, layout_.extents.end()};
  }
  /// Returns the total size of the elements in bytes, without any gaps between them.
  [[nodiscard]] std::uint64_t bytes() const noexcept { return layout_.bytes(); }

  /// @private For Sluice's own use.
  BasicArraySpan(const detail::StridedLayout& layout, ValueType type, Void* data, Space space)
      : layout_(layout), data_(data), type_(type), space_(space) {}
  /// @private For Sluice's own use.
  [[nodiscard]] const detail::StridedLayout& layout() const noexcept { return layout_; }

 private:
  detail::StridedLayout layout_;
  Void* data_;
  ValueType type_;
  Space space_;
};

/// A strided array of writable elements.
using ArraySpan = BasicArraySpan<void>;
/// A strided array of read-only elements.
using ConstArraySpan = BasicArraySpan<const void>;

}  // namespace sluice
