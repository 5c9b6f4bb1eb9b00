#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <string_view>

#include <sluice/value_type.hpp>

namespace sluice::detail {

static_assert(std::endian::native == std::endian::little, "the formats are written little-endian");

/// The properties of a value type. An *element* is one entry of a View: one stored value, or a pair
/// of 4-bit values.
struct TypeInfo {
  ValueType type;
  std::string_view name;
  std::size_t element_bytes;
  /// The type's name in each format; empty if the format lacks the type.
  std::string_view in_npy;
  std::string_view in_safetensors;

  [[nodiscard]] constexpr unsigned values_per_element() const {
    return type == ValueType::float4_e2m1fn ? 2 : 1;
  }
  [[nodiscard]] constexpr bool is_complex() const {
    return type == ValueType::complex64 || type == ValueType::complex128;
  }
};

/// In the order of `ValueType`.
inline constexpr std::array<TypeInfo, 21> all_types{{
    {ValueType::boolean, "bool", 1, "b1", "BOOL"},
    {ValueType::int8, "int8", 1, "i1", "I8"},
    {ValueType::int16, "int16", 2, "i2", "I16"},
    {ValueType::int32, "int32", 4, "i4", "I32"},
    {ValueType::int64, "int64", 8, "i8", "I64"},
    {ValueType::uint8, "uint8", 1, "u1", "U8"},
    {ValueType::uint16, "uint16", 2, "u2", "U16"},
    {ValueType::uint32, "uint32", 4, "u4", "U32"},
    {ValueType::uint64, "uint64", 8, "u8", "U64"},
    {ValueType::float16, "float16", 2, "f2", "F16"},
    {ValueType::bfloat16, "bfloat16", 2, "", "BF16"},
    {ValueType::float32, "float32", 4, "f4", "F32"},
    {ValueType::float64, "float64", 8, "f8", "F64"},
    {ValueType::complex64, "complex64", 8, "c8", "C64"},
    {ValueType::complex128, "complex128", 16, "c16", ""},
    {ValueType::float8_e4m3fn, "float8_e4m3fn", 1, "", "F8_E4M3"},
    {ValueType::float8_e4m3fnuz, "float8_e4m3fnuz", 1, "", "F8_E4M3FNUZ"},
    {ValueType::float8_e5m2, "float8_e5m2", 1, "", "F8_E5M2"},
    {ValueType::float8_e5m2fnuz, "float8_e5m2fnuz", 1, "", "F8_E5M2FNUZ"},
    {ValueType::float8_e8m0fnu, "float8_e8m0fnu", 1, "", "F8_E8M0"},
    {ValueType::float4_e2m1fn, "float4_e2m1fn", 1, "", "F4"},
}};

[[nodiscard]] constexpr const TypeInfo& type_info_of(ValueType type) {
  return all_types.at(static_cast<std::size_t>(type));
}

/// The type that is called `name` in one column of the table.
[[nodiscard]] inline std::optional<ValueType> type_named(std::string_view name,
                                                         std::string_view TypeInfo::*column) {
  const auto* found = std::ranges::find(all_types, name, column);
  return name.empty() || found == all_types.end() ? std::nullopt : std::optional(found->type);
}

}  // namespace sluice::detail
