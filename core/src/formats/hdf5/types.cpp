#include "formats/hdf5/types.hpp"

#include <memory>

namespace sluice::detail::hdf5 {
namespace {

/// A float's fields are, from the highest bit down: the sign, the exponent, and the mantissa.
struct FloatFields {
  ValueType type;
  std::size_t exponent_bits;
};
constexpr std::array<FloatFields, 6> float_types{{{ValueType::float64, 11},
                                                  {ValueType::float32, 8},
                                                  {ValueType::float16, 5},
                                                  {ValueType::bfloat16, 8},
                                                  {ValueType::float8_e5m2, 5},
                                                  {ValueType::float8_e4m3fn, 4}}};

Id float_type(const FloatFields& fields) {
  const std::size_t bytes = type_info_of(fields.type).element_bytes;
  const std::size_t sign = 8 * bytes - 1;
  const std::size_t mantissa_bits = sign - fields.exponent_bits;
  Id type(H5Tcopy(H5T_IEEE_F64LE));
  ok(H5Tset_fields(type, sign, mantissa_bits, fields.exponent_bits, 0, mantissa_bits));
  ok(H5Tset_size(type, bytes));
  ok(H5Tset_ebias(type, (std::size_t{1} << (fields.exponent_bits - 1)) - 1));
  return type;
}

Id integer_type(std::size_t bytes, bool is_signed) {
  const std::array by_size{H5T_STD_U8LE, H5T_STD_U16LE, H5T_STD_U32LE, H5T_STD_U64LE};
  Id type(H5Tcopy(by_size.at(std::countr_zero(bytes))));
  if (is_signed) ok(H5Tset_sign(type, H5T_SGN_2));
  return type;
}

Id bool_type() {
  Id type(H5Tenum_create(H5T_STD_I8LE));
  for (const std::int8_t value : std::array<std::int8_t, 2>{0, 1})
    ok(H5Tenum_insert(type, value != 0 ? "TRUE" : "FALSE", &value));
  return type;
}

Id complex_type(ValueType half) {
  const std::size_t bytes = type_info_of(half).element_bytes;
  Id type(H5Tcreate(H5T_COMPOUND, 2 * bytes));
  ok(H5Tinsert(type, "r", 0, type_for(half)));
  ok(H5Tinsert(type, "i", bytes, type_for(half)));
  return type;
}

Id little_endian(hid_t stored) {
  Id type(H5Tcopy(stored));
  ok(H5Tset_order(type, H5T_ORDER_LE));
  return type;
}

std::optional<ValueType> float_of(hid_t stored) {
  if (H5Tget_class(stored) != H5T_FLOAT) return std::nullopt;
  for (const FloatFields& fields : float_types) {
    if (ok(H5Tequal(little_endian(stored), float_type(fields))) > 0) return fields.type;
  }
  return std::nullopt;
}

std::optional<ValueType> complex_of(std::optional<ValueType> half) {
  if (half == ValueType::float32) return ValueType::complex64;
  return half == ValueType::float64 ? std::optional(ValueType::complex128) : std::nullopt;
}

bool has_members(hid_t type, const char* first, const char* second) {
  return H5Tget_nmembers(type) == 2 && owned_text(H5Tget_member_name(type, 0)) == first &&
         owned_text(H5Tget_member_name(type, 1)) == second;
}

std::optional<ValueType> integer_of(std::size_t bytes, bool is_signed) {
  return type_named(fmt::format("{}{}", is_signed ? 'i' : 'u', bytes), &TypeInfo::in_npy);
}

}  // namespace

std::string owned_text(char* text) {
  const std::unique_ptr<char, decltype(&H5free_memory)> owner(text, H5free_memory);
  return text != nullptr ? text : "";
}

Id type_for(ValueType type) {
  const TypeInfo& facts = type_info_of(type);
  if (type == ValueType::boolean) return bool_type();
  if (facts.is_complex())
    return complex_type(type == ValueType::complex64 ? ValueType::float32 : ValueType::float64);
  if (type <= ValueType::uint64) return integer_type(facts.element_bytes, type <= ValueType::int64);
  // Most 8-bit floats have no infinities, so libhdf5 would convert their largest values wrongly.
  if (facts.element_bytes > 1)
    return float_type(*std::ranges::find(float_types, type, &FloatFields::type));
  Id opaque(H5Tcreate(H5T_OPAQUE, 1));
  ok(H5Tset_tag(opaque, std::string(facts.name).c_str()));
  return opaque;
}

std::variant<KnownType, std::string> recognise(hid_t stored) {
  using Result = std::variant<KnownType, std::string>;
  const std::size_t bytes = H5Tget_size(stored);
  const auto converted = [](std::optional<ValueType> type, std::string otherwise) -> Result {
    if (type) return KnownType{*type, type_for(*type)};
    return otherwise;
  };
  const auto reordered = [&](std::optional<ValueType> type, std::string otherwise) -> Result {
    if (type) return KnownType{*type, little_endian(stored)};
    return otherwise;
  };
  switch (ok(H5Tget_class(stored))) {
    case H5T_INTEGER:
      return converted(integer_of(bytes, H5Tget_sign(stored) == H5T_SGN_2),
                       fmt::format("integers of {} bytes", bytes));
    case H5T_BITFIELD: return reordered(integer_of(bytes, false), "bit fields");
    case H5T_FLOAT:
      return reordered(float_of(stored), fmt::format("unusual floats of {} bytes", bytes));
    case H5T_ENUM:
      if (bytes == 1 && has_members(stored, "FALSE", "TRUE"))
        return converted(ValueType::boolean, "");
      return recognise(Id(H5Tget_super(stored)));
    case H5T_COMPOUND: {
      const auto half = [&](unsigned member) {
        return float_of(Id(H5Tget_member_type(stored, member)));
      };
      const bool is_pair = has_members(stored, "r", "i") && half(0) == half(1);
      return converted(is_pair ? complex_of(half(0)) : std::nullopt, "records with fields");
    }
#if H5_VERSION_GE(2, 0, 0)
    case H5T_COMPLEX: {
      const auto half = float_of(Id(H5Tget_super(stored)));
      if (!complex_of(half)) return "unusual complex numbers";
      return KnownType{*complex_of(half), Id(H5Tcomplex_create(type_for(*half)))};
    }
#endif
    case H5T_OPAQUE: {
      const auto type = type_named(owned_text(H5Tget_tag(stored)), &TypeInfo::name);
      return converted(type >= ValueType::float8_e4m3fn && bytes == 1 ? type : std::nullopt,
                       "opaque values");
    }
    case H5T_STRING: return "strings";
    case H5T_REFERENCE: return "references";
    case H5T_VLEN: return "sequences of varying length";
    case H5T_ARRAY: return "values that are arrays themselves";
    default: return "values of an unknown type";
  }
}

bool is_big_endian_of(hid_t stored, hid_t in_memory) {
  // libhdf5 cannot change the byte order of an enumeration.
  return H5Tget_class(stored) != H5T_ENUM && H5Tget_order(stored) == H5T_ORDER_BE &&
         ok(H5Tequal(little_endian(stored), in_memory)) > 0;
}

Id text_type() {
  Id type(H5Tcopy(H5T_C_S1));
  ok(H5Tset_size(type, H5T_VARIABLE));
  ok(H5Tset_cset(type, H5T_CSET_UTF8));
  return type;
}

}  // namespace sluice::detail::hdf5
