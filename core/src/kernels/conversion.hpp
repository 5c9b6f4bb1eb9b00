#pragma once

#include "kernels/primitives.hpp"

// The stages that change one value: byte order, unpacking, type conversion and bit rounding. Floats
// are rounded with integer arithmetic, so the result does not depend on a processor's
// floating-point mode.
namespace sluice::detail::kernels {

enum class NumberKind : u8 {
  boolean,
  signed_integer,
  unsigned_integer,
  ieee_float,
  /// A float without infinities. The largest code of each sign is NaN.
  finite_float,
  /// A float without infinities. The code of negative zero is NaN.
  finite_float_with_one_zero,
  /// An exponent without sign or mantissa. The largest code is NaN.
  power_of_two,
};

struct NumberFormat {
  bool operator==(const NumberFormat&) const = default;

  NumberKind kind;
  /// The size of one part. A complex number has two parts.
  u8 bytes;
  u8 parts = 1;
  u8 mantissa_bits = 0;
  u16 bias = 0;
};

/// How netCDF packs a variable: value = stored * scale + offset.
struct Packing {
  bool operator==(const Packing&) const = default;

  double scale = 1;
  double offset = 0;
  /// The stored numbers that mean "no value". Each is NaN if the variable does not define it.
  double fill = 0;
  double missing = 0;
  /// Whether the product and the sum are rounded to float32.
  bool is_single = false;
};

struct Conversion {
  bool operator==(const Conversion&) const = default;

  NumberFormat from;
  NumberFormat to;
  bool is_from_big_endian = false;
  bool changes_number = false;
  bool unpacks = false;
  /// How many low bits of the result's mantissa are rounded away.
  u8 dropped_bits = 0;
  Packing packing{};
};

inline constexpr u64 double_infinity = u64{0x7ff} << 52;
inline constexpr u64 double_nan = u64{0xfff} << 51;

/// Shifts right by `count` bits, from 1 to 63, and rounds to nearest, ties to even.
SLUICE_PORTABLE u64 shift_rounding(u64 value, u32 count) {
  return (value + bit(count - 1) - 1 + (value >> count & 1)) >> count;
}

/// Converts exactly. A NaN keeps its sign and its payload, and becomes quiet.
SLUICE_PORTABLE double decode_float(const NumberFormat& format, u64 bits) {
  if (format.bytes == 8) return bit_cast<double>(bits);
  if (format.kind == NumberKind::power_of_two)
    return bit_cast<double>(bits == 255 ? double_nan : (bits + 1023 - format.bias) << 52);
  const u32 width = 8 * format.bytes - 1;
  const u64 sign = bits >> width << 63;
  const u64 magnitude = bits & low_bits(width);
  const u64 exponent = magnitude >> format.mantissa_bits;
  const u64 widened = magnitude << (52 - format.mantissa_bits);
  if (format.kind == NumberKind::ieee_float && exponent == low_bits(width - format.mantissa_bits))
    return bit_cast<double>(sign | widened | (widened << 12 != 0 ? double_nan : double_infinity));
  if (format.kind == NumberKind::finite_float && magnitude == low_bits(width))
    return bit_cast<double>(sign | double_nan);
  if (format.kind == NumberKind::finite_float_with_one_zero && bits == bit(width))
    return bit_cast<double>(double_nan);
  if (exponent > 0) return bit_cast<double>(sign | (widened + ((u64{1023} - format.bias) << 52)));
  const auto unit = bit_cast<double>((u64{1024} - format.bias - format.mantissa_bits) << 52);
  return bit_cast<double>(sign | bit_cast<u64>(static_cast<double>(magnitude) * unit));
}

/// Returns whether the value fits the format. A finite value that would become infinite does not
/// fit.
SLUICE_PORTABLE bool encode_float(const NumberFormat& format, double value, u64& bits) {
  const auto given = bit_cast<u64>(value);
  bits = given;
  if (format.bytes == 8) return true;
  const u64 magnitude = given & low_bits(63);
  const bool is_nan = magnitude > double_infinity;
  const int exponent = static_cast<int>(magnitude >> 52) - 1023 + format.bias;
  if (format.kind == NumberKind::power_of_two) {
    bits = is_nan ? 255 : static_cast<u64>(exponent);
    return is_nan || (given == magnitude >> 52 << 52 && bits < 255);
  }
  const u32 width = 8 * format.bytes - 1;
  const u32 narrowing = 52 - format.mantissa_bits;
  const u64 sign = given >> 63 << width;
  const u64 infinity = low_bits(width) - low_bits(format.mantissa_bits);
  const bool is_ieee = format.kind == NumberKind::ieee_float;
  const bool has_one_zero = format.kind == NumberKind::finite_float_with_one_zero;
  if (magnitude >= double_infinity) {
    const u64 payload = ((magnitude | double_nan) & low_bits(52)) >> narrowing;
    bits = is_ieee        ? sign | infinity | (is_nan ? payload : 0)
           : has_one_zero ? bit(width)
                          : sign | low_bits(width);
    return is_nan || is_ieee;
  }
  const u64 significand = (magnitude & low_bits(52)) | bit(52);
  const u64 rounded =
      exponent > 0
          ? shift_rounding(significand, narrowing) + (u64(exponent - 1) << format.mantissa_bits)
          : shift_rounding(significand, static_cast<u32>(min64(narrowing + 1 - exponent, 63)));
  bits = rounded | (has_one_zero && rounded == 0 ? 0 : sign);
  return rounded < (is_ieee ? infinity : has_one_zero ? bit(width) : low_bits(width));
}

/// Rounds away the low `count` bits of an IEEE float: to nearest, ties to even, but toward zero
/// where the result would be infinite.
SLUICE_PORTABLE u64 drop_bits(const NumberFormat& format, u64 bits, u32 count) {
  const u64 unsigned_part = low_bits(8 * format.bytes - 1);
  const u64 infinity = unsigned_part - low_bits(format.mantissa_bits);
  const u64 magnitude = bits & unsigned_part;
  if (magnitude >= infinity) return bits;
  const u64 rounded = shift_rounding(magnitude, count) << count;
  return (bits & ~unsigned_part) | (rounded < infinity ? rounded : magnitude >> count << count);
}

struct Integer {
  bool is_negative;
  u64 magnitude;
};

SLUICE_PORTABLE bool is_float(const NumberFormat& format) {
  return format.kind >= NumberKind::ieee_float;
}

SLUICE_PORTABLE Integer decode_integer(const NumberFormat& format, u64 bits) {
  if (format.kind == NumberKind::boolean) return {false, bits != 0 ? u64{1} : 0};
  const u32 width = 8 * format.bytes;
  const bool is_negative = format.kind == NumberKind::signed_integer && bits >> (width - 1) != 0;
  return {is_negative, is_negative ? (0 - bits) & low_bits(width) : bits};
}

SLUICE_PORTABLE bool encode_integer(const NumberFormat& format, Integer value, u64& bits) {
  const u32 width = 8 * format.bytes;
  bits = value.is_negative ? 0 - value.magnitude : value.magnitude;
  if (format.kind == NumberKind::signed_integer)
    return value.magnitude <= low_bits(width - 1) + (value.is_negative ? 1 : 0);
  return !value.is_negative &&
         value.magnitude <= (format.kind == NumberKind::boolean ? 1 : low_bits(width));
}

/// If the result will be rounded again, the bits that do not fit a double are folded into one
/// sticky bit, which avoids double rounding.
SLUICE_PORTABLE double to_double(Integer value, bool is_rounded_again) {
  u64 magnitude = value.magnitude;
  if (is_rounded_again && magnitude >> 53 != 0)
    magnitude = (magnitude | ((magnitude & 0x7ff) + 0x7ff)) & ~u64{0x7ff};
  const auto result = static_cast<double>(magnitude);
  return value.is_negative ? -result : result;
}

/// The multiplication and the addition must not be fused. The build turns FMA contraction off for
/// every compiler of this code.
SLUICE_PORTABLE double unpack(const Packing& packing, double stored) {
  double value = stored * packing.scale;
  if (packing.is_single) value = static_cast<float>(value);
  value += packing.offset;
  if (packing.is_single) value = static_cast<float>(value);
  // Processors differ in the NaNs that their arithmetic makes.
  const bool is_nan = (bit_cast<u64>(value) & low_bits(63)) > double_infinity;
  return is_nan || stored == packing.fill || stored == packing.missing
             ? bit_cast<double>(double_nan)
             : value;
}

SLUICE_PORTABLE bool change_number(const Conversion& how, u64& bits) {
  double value = 0;
  if (is_float(how.from)) {
    value = decode_float(how.from, bits);
  } else if (is_float(how.to) || how.unpacks) {
    value = to_double(decode_integer(how.from, bits), how.to.bytes < 8);
  } else {
    return encode_integer(how.to, decode_integer(how.from, bits), bits);
  }
  const double stored = value;
  if (how.unpacks) value = unpack(how.packing, value);
  if (is_float(how.to)) return encode_float(how.to, value, bits);
  const double magnitude = value < 0 ? -value : value;
  if (!(magnitude < 0x1p64)) return false;
  // From 2^53 on, the arithmetic of unpacking may have rounded an integer.
  if (how.unpacks && (magnitude >= 0x1p53 || stored >= 0x1p53 || stored <= -0x1p53)) return false;
  const auto whole = static_cast<u64>(magnitude);
  return static_cast<double>(whole) == magnitude &&
         encode_integer(how.to, {value < 0, whole}, bits);
}

/// Converts one element. Returns whether its value fits the new type.
SLUICE_PORTABLE bool convert(const Conversion& how, u8* to, const u8* from) {
  bool fits = true;
  for (u64 part = 0; part < how.to.parts; ++part) {
    u64 bits = 0;
    if (part < how.from.parts) {
      bits = load(from + part * how.from.bytes, how.from.bytes);
      if (how.is_from_big_endian) bits = swap_bytes(bits, how.from.bytes);
      if (how.changes_number && !change_number(how, bits)) {
        fits = false;
        bits = 0;
      }
      if (how.dropped_bits > 0) bits = drop_bits(how.to, bits, how.dropped_bits);
    }
    store(to + part * how.to.bytes, how.to.bytes, bits);
  }
  return fits;
}

}  // namespace sluice::detail::kernels
