#pragma once

// A View as an array of typed values.

#include <string>
#include <type_traits>

#include <sluice/kokkos/view_span.hpp>
#include <sluice/saving.hpp>

namespace sluice {

template <>
struct ValueTypeOf<Kokkos::complex<float>> : IsStoredAs<ValueType::complex64> {};
template <>
struct ValueTypeOf<Kokkos::complex<double>> : IsStoredAs<ValueType::complex128> {};

namespace detail {

template <class View>
constexpr ValueType value_type_of_view() {
  using Value = std::remove_cv_t<typename View::value_type>;
  // Without a GPU, Kokkos's two short floats are other names for `float`.
  if constexpr (requires { ValueTypeOf<Value>::value; }) {
    return ValueTypeOf<Value>::value;
#if KOKKOS_VERSION >= 30600
  } else if constexpr (std::is_same_v<Value, Kokkos::Experimental::bhalf_t>) {
    return ValueType::bfloat16;
#endif
  } else {
    static_assert(std::is_same_v<Value, Kokkos::Experimental::half_t>,
                  "no file format has this value type; see sluice::ValueTypeOf");
    return ValueType::float16;
  }
}

template <class View>
auto typed_span_of(const View& view) {
  const auto values = values_of(view);
  return BasicArraySpan(layout_of_view(view), value_type_of_view<View>(), values.data(),
                        values.space());
}

template <class View>
ArraySpan destination_of(const View& view) {
  static_assert(!std::is_const_v<typename View::value_type>,
                "a read needs a View whose values are not const");
  return typed_span_of(view);
}

}  // namespace detail
}  // namespace sluice
