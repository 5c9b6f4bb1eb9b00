#pragma once

#include <bit>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace sluice {

/// The element type of a stored array.
///
/// HDF5 files hold every type. safetensors lacks `complex128`, and `.npy` lacks `bfloat16` and the
/// floats of 8 and 4 bits. In C++, Bits represents the floats that have no built-in type.
enum class ValueType : std::uint8_t {
  /// `bool`, in one byte.
  boolean,
  /// An 8-bit signed integer.
  int8,
  /// A 16-bit signed integer.
  int16,
  /// A 32-bit signed integer.
  int32,
  /// A 64-bit signed integer.
  int64,
  /// An 8-bit unsigned integer.
  uint8,
  /// A 16-bit unsigned integer.
  uint16,
  /// A 32-bit unsigned integer.
  uint32,
  /// A 64-bit unsigned integer.
  uint64,
  /// An IEEE 754 half-precision float.
  float16,
  /// A 16-bit float with 8 exponent bits and 7 mantissa bits.
  bfloat16,
  /// `float`.
  float32,
  /// `double`.
  float64,
  /// A complex number of two `float` values.
  complex64,
  /// A complex number of two `double` values.
  complex128,
  /// An 8-bit float with 4 exponent bits and 3 mantissa bits, and no infinity.
  float8_e4m3fn,
  /// An 8-bit float with 4 exponent bits and 3 mantissa bits, and no infinity or negative zero.
  float8_e4m3fnuz,
  /// An 8-bit float with 5 exponent bits and 2 mantissa bits.
  float8_e5m2,
  /// An 8-bit float with 5 exponent bits and 2 mantissa bits, and no infinity or negative zero.
  float8_e5m2fnuz,
  /// An unsigned 8-bit float that has only an exponent, and so holds powers of two and NaN.
  float8_e8m0fnu,
  /// A 4-bit float with 2 exponent bits and 1 mantissa bit. One byte holds two values that are
  /// neighbours along the last axis.
  float4_e2m1fn,
};

/// Returns the name that NumPy or ml_dtypes uses for `type`, such as "float32" or "bool".
/// @param type An element type.
[[nodiscard]] std::string_view to_string(ValueType type);

/// Returns the ValueType that has a given name.
/// @param name A name exactly as `to_string` returns it.
/// @throws sluice::Error `invalid_argument` if no type has that name.
[[nodiscard]] ValueType parse_value_type(std::string_view name);
/// Returns the size of one element of `type` in bytes. For `float4_e2m1fn`, an element is a pair of
/// values.
/// @param type An element type.
[[nodiscard]] std::size_t element_bytes(ValueType type);

/// The bit pattern of a float that has no built-in C++ type, for use as the element type of a View
/// or a span. It has no arithmetic.
/// @tparam type `float16`, `bfloat16`, an 8-bit float or `float4_e2m1fn`. One `float4_e2m1fn`
///   element holds two values, so the stored array's last extent is twice the View's.
template <ValueType type>
struct Bits {
  static_assert(type == ValueType::float16 || type == ValueType::bfloat16 ||
                    type >= ValueType::float8_e4m3fn,
                "C++ has a type for these values");
  /// The bits of the value.
  std::conditional_t<(type >= ValueType::float8_e4m3fn), std::uint8_t, std::uint16_t> bits;
};

/// The base class for a specialization of ValueTypeOf.
/// @tparam type The type as which the values are stored.
template <ValueType type>
using IsStoredAs = std::integral_constant<ValueType, type>;

/// Maps a C++ type to the ValueType as which it is stored, in the member `value`.
///
/// Specialize it for a type of your own that has the same size and bits as a ValueType:
/// @code{.cpp}
/// template <>
/// struct sluice::ValueTypeOf<__half> : sluice::IsStoredAs<sluice::ValueType::float16> {};
/// @endcode
/// @tparam Value The C++ type.
template <class Value>
struct ValueTypeOf {};

namespace detail {

template <class Integer>
constexpr ValueType integer_type() {
  static_assert(sizeof(Integer) <= sizeof(std::uint64_t), "no file format has such wide integers");
  // In `ValueType`, the wider integer types follow the 8-bit type in order of size.
  const ValueType narrowest = std::is_signed_v<Integer> ? ValueType::int8 : ValueType::uint8;
  return static_cast<ValueType>(static_cast<int>(narrowest) + std::countr_zero(sizeof(Integer)));
}

}  // namespace detail

/// An integer is stored as the integer type of the same size and signedness.
template <class Integer>
requires std::is_integral_v<Integer>
struct ValueTypeOf<Integer> : IsStoredAs<detail::integer_type<Integer>()> {
};
/// `bool` is stored as `boolean`.
template <>
struct ValueTypeOf<bool> : IsStoredAs<ValueType::boolean> {};
/// `std::byte` is stored as `uint8`.
template <>
struct ValueTypeOf<std::byte> : IsStoredAs<ValueType::uint8> {};
/// `float` is stored as `float32`.
template <>
struct ValueTypeOf<float> : IsStoredAs<ValueType::float32> {};
/// `double` is stored as `float64`.
template <>
struct ValueTypeOf<double> : IsStoredAs<ValueType::float64> {};
/// `std::complex<float>` is stored as `complex64`.
template <>
struct ValueTypeOf<std::complex<float>> : IsStoredAs<ValueType::complex64> {};
/// `std::complex<double>` is stored as `complex128`.
template <>
struct ValueTypeOf<std::complex<double>> : IsStoredAs<ValueType::complex128> {};
/// `Bits<type>` is stored as `type`.
template <ValueType type>
struct ValueTypeOf<Bits<type>> : IsStoredAs<type> {};

}  // namespace sluice
