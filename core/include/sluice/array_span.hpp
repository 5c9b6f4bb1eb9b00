#pragma once

#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include <sluice/strided_layout.hpp>
#include <sluice/value_type.hpp>

namespace sluice {

/// An index, or a shape. It is written as a list of integers of any types: `{x0, y0, 0}`.
class Indices : public std::vector<std::uint64_t> {
 public:
  Indices(std::vector<std::uint64_t> values) : vector(std::move(values)) {}
  template <class... Integers, class = std::enable_if_t<(std::is_integral_v<Integers> && ...)>>
  Indices(Integers... values) {
    (push_back(static_cast<std::uint64_t>(values)), ...);
  }
};

namespace detail {

[[nodiscard]] StridedLayout layout_of(ValueType type, std::span<const std::uint64_t> shape,
                                      std::span<const std::uint64_t> strides);

}  // namespace detail

/// An array of typed values in any space, for a program without Kokkos. It owns nothing.
template <class Void>
class BasicArraySpan {
 public:
  /// `data` is the value whose indices are all 0. `strides` count values; without them the array is
  /// row-major. Throws `invalid_argument` for more than `max_rank` axes or a negative stride.
  BasicArraySpan(ValueType type, Void* data, Space space, const Indices& shape,
                 const Indices& strides = {})
      : BasicArraySpan(detail::layout_of(type, shape, strides), type, data, space) {}
  /// The same, with the type that `ValueTypeOf` gives.
  template <class Value, ValueType type = ValueTypeOf<std::remove_const_t<Value>>::value>
  BasicArraySpan(Value* data, Space space, const Indices& shape, const Indices& strides = {})
      : BasicArraySpan(type, data, space, shape, strides) {}
  template <class Other, class = std::enable_if_t<std::is_convertible_v<Other*, Void*>>>
  BasicArraySpan(const BasicArraySpan<Other>& other)
      : BasicArraySpan(other.layout(), other.type(), other.data(), other.space()) {}

  [[nodiscard]] ValueType type() const noexcept { return type_; }
  [[nodiscard]] Void* data() const noexcept { return data_; }
  [[nodiscard]] Space space() const noexcept { return space_; }
  [[nodiscard]] std::vector<std::uint64_t> shape() const {
    return {layout_.extents.end() - layout_.rank, layout_.extents.end()};
  }
  /// Of all values, without their gaps.
  [[nodiscard]] std::uint64_t bytes() const noexcept { return layout_.bytes(); }

  // For Sluice's own use.
  BasicArraySpan(const detail::StridedLayout& layout, ValueType type, Void* data, Space space)
      : layout_(layout), data_(data), type_(type), space_(space) {}
  [[nodiscard]] const detail::StridedLayout& layout() const noexcept { return layout_; }

 private:
  detail::StridedLayout layout_;
  Void* data_;
  ValueType type_;
  Space space_;
};

using ArraySpan = BasicArraySpan<void>;
using ConstArraySpan = BasicArraySpan<const void>;

}  // namespace sluice
