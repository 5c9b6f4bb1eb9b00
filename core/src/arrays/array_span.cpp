#include <sluice/array_span.hpp>

#include "codecs/value_types.hpp"
#include "formats/description.hpp"

namespace sluice {

std::string_view to_string(ValueType type) { return detail::type_info_of(type).name; }

ValueType parse_value_type(std::string_view name) {
  if (const auto type = detail::type_named(name, &detail::TypeInfo::name)) return *type;
  detail::fail(ErrorKind::invalid_argument,
               "Sluice takes only arrays of numbers in this machine's byte order, and not {}",
               name);
}

std::size_t element_bytes(ValueType type) { return detail::type_info_of(type).element_bytes; }

detail::StridedLayout detail::layout_of(ValueType type, std::span<const std::uint64_t> shape,
                                        std::span<const std::uint64_t> strides) {
  require_at_most("the rank of an array", shape.size(), max_rank);
  if (!strides.empty() && strides.size() != shape.size()) {
    fail(ErrorKind::invalid_argument, "the strides {} do not fit the shape {}", shape_text(strides),
         shape_text(shape));
  }
  StridedLayout layout{sluice::element_bytes(type), static_cast<unsigned>(shape.size()),
                       padded(shape, 1), padded(strides, 0)};
  // The arithmetic is signed, so that a negative number that has wrapped around is rejected too.
  auto bytes = static_cast<std::int64_t>(layout.element_bytes);
  std::int64_t reach = bytes;
  for (unsigned axis = max_rank; axis-- > max_rank - layout.rank;) {
    const std::uint64_t extent = std::max<std::uint64_t>(layout.extents[axis], 1);
    std::int64_t stride = bytes;
    std::int64_t span = 0;
    if ((!strides.empty() && extent > 1 &&
         __builtin_mul_overflow(layout.strides[axis], layout.element_bytes, &stride)) ||
        __builtin_mul_overflow(bytes, extent, &bytes) ||
        __builtin_mul_overflow(stride, extent - 1, &span) ||
        __builtin_add_overflow(reach, span, &reach)) {
      fail(ErrorKind::invalid_argument, "no memory holds an array of the shape {}{}",
           shape_text(shape), strides.empty() ? "" : " and the strides " + shape_text(strides));
    }
    layout.strides[axis] = static_cast<std::uint64_t>(stride);
  }
  return layout;
}

}  // namespace sluice
