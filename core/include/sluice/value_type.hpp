#pragma once

#include <bit>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace sluice {

/// The type of a stored array's values.
enum class ValueType : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
  float8_e4m3fn,
  float8_e4m3fnuz,
  float8_e5m2,
  float8_e5m2fnuz,
  float8_e8m0fnu,
  float4_e2m1fn,  ///< two values to a byte, along the last axis
};

/// As NumPy or ml_dtypes spells it.
[[nodiscard]] std::string_view to_string(ValueType type);
/// The inverse of `to_string`.
[[nodiscard]] ValueType parse_value_type(std::string_view name);
/// Of one value, or of one pair of 4-bit values.
[[nodiscard]] std::size_t element_bytes(ValueType type);

/// A value of a type that C++ lacks, as its bits. For `float4_e2m1fn` it is two values.
template <ValueType type>
struct Bits {
  static_assert(type == ValueType::float16 || type == ValueType::bfloat16 ||
                    type >= ValueType::float8_e4m3fn,
                "C++ has a type for these values");
  std::conditional_t<(type >= ValueType::float8_e4m3fn), std::uint8_t, std::uint16_t> bits;
};

template <ValueType type>
using IsStoredAs = std::integral_constant<ValueType, type>;

/// How a C++ type is stored. For a type of your own, derive a specialization from `IsStoredAs`.
template <class Value>
struct ValueTypeOf {};

namespace detail {

template <class Integer>
constexpr ValueType integer_type() {
  static_assert(sizeof(Integer) <= sizeof(std::uint64_t), "no file format has such wide integers");
  // The wider ones follow in `ValueType`.
  const ValueType narrowest = std::is_signed_v<Integer> ? ValueType::int8 : ValueType::uint8;
  return static_cast<ValueType>(static_cast<int>(narrowest) + std::countr_zero(sizeof(Integer)));
}

}  // namespace detail

template <class Integer>
requires std::is_integral_v<Integer>
struct ValueTypeOf<Integer> : IsStoredAs<detail::integer_type<Integer>()> {
};
template <>
struct ValueTypeOf<bool> : IsStoredAs<ValueType::boolean> {};
template <>
struct ValueTypeOf<std::byte> : IsStoredAs<ValueType::uint8> {};
template <>
struct ValueTypeOf<float> : IsStoredAs<ValueType::float32> {};
template <>
struct ValueTypeOf<double> : IsStoredAs<ValueType::float64> {};
template <>
struct ValueTypeOf<std::complex<float>> : IsStoredAs<ValueType::complex64> {};
template <>
struct ValueTypeOf<std::complex<double>> : IsStoredAs<ValueType::complex128> {};
template <ValueType type>
struct ValueTypeOf<Bits<type>> : IsStoredAs<type> {};

}  // namespace sluice
