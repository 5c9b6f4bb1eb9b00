#include "codecs/conversions.hpp"

#include "base/fail.hpp"

namespace sluice::detail {

ValueType type_with(const kernels::NumberFormat& format) {
  return std::ranges::find(all_types, format,
                           [](const TypeInfo& one) { return number_format(one.type); })
      ->type;
}

std::optional<kernels::Conversion> ValueStages::conversion(
    const std::function<std::string()>& subject) const {
  kernels::Conversion how{number_format(from), number_format(to)};
  const bool has_pairs =
      type_info_of(from).values_per_element() > 1 || type_info_of(to).values_per_element() > 1;
  if (from != to && (has_pairs || how.from.parts > how.to.parts)) {
    fail(ErrorKind::invalid_argument, "{} cannot be converted from {} to {}: {}", subject(),
         type_info_of(from).name, type_info_of(to).name,
         has_pairs ? "4-bit values are only ever copied" : "that would drop its imaginary part");
  }
  if (kept_bits && how.to.kind != kernels::NumberKind::ieee_float) {
    fail(ErrorKind::invalid_argument, "keep_bits rounds IEEE floats, but {} is stored as {}",
         subject(), type_info_of(to).name);
  }
  how.is_from_big_endian = is_from_big_endian && how.from.bytes > 1;
  how.unpacks = packing.has_value();
  how.packing = packing.value_or(kernels::Packing{});
  how.changes_number = from != to || how.unpacks;
  if (kept_bits && *kept_bits < how.to.mantissa_bits)
    how.dropped_bits = static_cast<kernels::u8>(how.to.mantissa_bits - *kept_bits);
  if (!how.is_from_big_endian && !how.changes_number && how.dropped_bits == 0) return std::nullopt;
  return how;
}

std::string value_text(const kernels::Conversion& conversion, const std::byte* element) {
  const kernels::NumberFormat& format = conversion.from;
  const auto text_of = [&](std::size_t part) {
    std::uint64_t bits = kernels::load(
        reinterpret_cast<const kernels::u8*>(element) + part * format.bytes, format.bytes);
    if (conversion.is_from_big_endian) bits = kernels::swap_bytes(bits, format.bytes);
    const kernels::Integer integer = kernels::decode_integer(format, bits);
    if (!is_float(format) && !conversion.unpacks)
      return fmt::format("{}{}", integer.is_negative ? "-" : "", integer.magnitude);
    const double value = is_float(format) ? decode_float(format, bits) : to_double(integer, false);
    if (conversion.unpacks) return fmt::format("{}", unpack(conversion.packing, value));
    return format.bytes == 8 ? fmt::format("{}", value)
                             : fmt::format("{}", static_cast<float>(value));
  };
  return format.parts == 1 ? text_of(0) : fmt::format("({}, {})", text_of(0), text_of(1));
}

}  // namespace sluice::detail
