#pragma once

#include <functional>
#include <optional>
#include <string>

#include "codecs/value_types.hpp"
#include "kernels/conversion.hpp"

namespace sluice::detail {

/// The number format of a value type. A pair of 4-bit values counts as one byte, and is never
/// converted.
[[nodiscard]] constexpr kernels::NumberFormat number_format(ValueType type) {
  using enum kernels::NumberKind;
  const auto bytes = static_cast<kernels::u8>(type_info_of(type).element_bytes);
  switch (type) {
    case ValueType::boolean: return {boolean, 1};
    case ValueType::int8:
    case ValueType::int16:
    case ValueType::int32:
    case ValueType::int64: return {signed_integer, bytes};
    case ValueType::float16: return {ieee_float, 2, 1, 10, 15};
    case ValueType::bfloat16: return {ieee_float, 2, 1, 7, 127};
    case ValueType::float32: return {ieee_float, 4, 1, 23, 127};
    case ValueType::float64: return {ieee_float, 8, 1, 52, 1023};
    case ValueType::complex64: return {ieee_float, 4, 2, 23, 127};
    case ValueType::complex128: return {ieee_float, 8, 2, 52, 1023};
    case ValueType::float8_e4m3fn: return {finite_float, 1, 1, 3, 7};
    case ValueType::float8_e4m3fnuz: return {finite_float_with_one_zero, 1, 1, 3, 8};
    case ValueType::float8_e5m2: return {ieee_float, 1, 1, 2, 15};
    case ValueType::float8_e5m2fnuz: return {finite_float_with_one_zero, 1, 1, 2, 16};
    case ValueType::float8_e8m0fnu: return {power_of_two, 1, 1, 0, 127};
    default: return {unsigned_integer, bytes};
  }
}

[[nodiscard]] ValueType type_with(const kernels::NumberFormat& format);

/// The changes applied to each value, in this order: byte swap, unpacking, type conversion and bit
/// rounding.
struct ValueStages {
  ValueType from;
  ValueType to;
  bool is_from_big_endian = false;
  std::optional<kernels::Packing> packing{};
  std::optional<unsigned> kept_bits{};

  /// Returns nullopt if the bytes do not change. Throws if the stages cannot apply to these types;
  /// `subject` then names the array in the message.
  [[nodiscard]] std::optional<kernels::Conversion> conversion(
      const std::function<std::string()>& subject = {}) const;
};

/// Formats one element for an error message, as it is before `conversion` changes its type.
[[nodiscard]] std::string value_text(const kernels::Conversion& conversion,
                                     const std::byte* element);

}  // namespace sluice::detail
