#pragma once

// Describes Kokkos containers as arrays of typed values. Containers are recognized by their member
// functions, so that a program compiles only the headers of the containers that it uses.

#include <array>
#include <string>
#include <type_traits>

#include <sluice/kokkos/view_span.hpp>
#include <sluice/saving.hpp>

namespace sluice {

/// `Kokkos::complex<float>` is stored as `complex64`.
template <>
struct ValueTypeOf<Kokkos::complex<float>> : IsStoredAs<ValueType::complex64> {};
/// `Kokkos::complex<double>` is stored as `complex128`.
template <>
struct ValueTypeOf<Kokkos::complex<double>> : IsStoredAs<ValueType::complex128> {};

/// One field of every struct in a container, as an array of its own. member() returns this type.
/// @tparam Container The type of the container of structs.
/// @tparam Field The type of the field.
template <class Container, class Field>
struct Member {
  /// The type of the field.
  using field_type = Field;

  /// The container, which shares its allocation with the one that was passed to member().
  Container structs;
  /// The offset of the field within an element of the container, in bytes.
  std::size_t offset;
};

namespace detail {

template <class Type>
concept DualContainer = requires(Type& dual) {
  dual.view_device();
  dual.need_sync_device();
};
template <class Type>
concept OffsetContainer = requires(const Type& offset) {
  offset.begins();
  offset.view();
};
template <class Type>
concept DynamicRankContainer = requires(const Type& dynamic) {
  dynamic.ConstDownCast();
};
template <class Type>
inline constexpr bool is_member = false;
template <class Container, class Field>
inline constexpr bool is_member<Member<Container, Field>> = true;

/// A `View`, `DualView`, `OffsetView` or `DynRankView`, or a `member` of one.
template <class Argument, class Type = std::remove_cvref_t<Argument>>
concept ArrayContainer = KokkosView<Type> || DualContainer<Type> || OffsetContainer<Type> ||
    DynamicRankContainer<Type> || is_member<Type>;

/// A side of a `DualView`. For any other container, both sides are the same View.
enum class Side { device, host };

/// Returns the plain View inside a container.
template <Side side = Side::device, class Container>
auto view_in(const Container& container) {
  if constexpr (is_member<Container>)
    return view_in<side>(container.structs);
  else if constexpr (DualContainer<Container> && side == Side::host)
    return container.view_host();
  else if constexpr (DualContainer<Container>)
    return container.view_device();
  else if constexpr (OffsetContainer<Container>)
    return container.view();
  else if constexpr (DynamicRankContainer<Container>)
    return container.ConstDownCast();
  else
    return container;
}
template <class Container>
using ViewIn = decltype(view_in(std::declval<const Container&>()));
template <class Container>
inline constexpr bool is_read_only = std::is_const_v<typename ViewIn<Container>::value_type>;

/// For a `Member`, returns the container of structs. Returns any other container itself.
template <class Container>
auto& container_of(Container& container) {
  if constexpr (is_member<std::remove_const_t<Container>>)
    return container_of(container.structs);
  else
    return container;
}
/// Whether the container is a `DualView`, or a `Member` of one.
template <class Container>
inline constexpr bool is_dual =
    DualContainer<std::remove_cvref_t<decltype(container_of(std::declval<Container&>()))>>;

/// Splits an element type into its scalar type and, if it is a small array, its extra axes.
template <class Value>
struct Components {
  using Scalar = Value;
  static void add_axes(StridedLayout& /*layout*/) {}
};
template <class Inner, std::size_t count>
struct Components<std::array<Inner, count>> {
  using Scalar = typename Components<std::remove_cv_t<Inner>>::Scalar;
  static void add_axes(StridedLayout& layout) {
    if (layout.rank == max_rank)
      throw Error(ErrorKind::invalid_argument,
                  "with its components, the View has more than 8 axes");
    layout.add_axis(count, sizeof(Inner));
    Components<std::remove_cv_t<Inner>>::add_axes(layout);
  }
};
template <class Inner, std::size_t count>
struct Components<Kokkos::Array<Inner, count>> : Components<std::array<Inner, count>> {};
template <class Inner, std::size_t count>
struct Components<Inner[count]>  // NOLINT(modernize-avoid-c-arrays)
    : Components<std::array<Inner, count>> {};

template <class Container>
struct ComponentsIn : Components<std::remove_cv_t<typename ViewIn<Container>::value_type>> {};
template <class Container, class Field>
struct ComponentsIn<Member<Container, Field>> : Components<std::remove_cv_t<Field>> {};

template <class Value>
constexpr ValueType stored_type_of() {
  // `ValueTypeOf` comes first, because without a GPU, Kokkos's `half_t` and `bhalf_t` are aliases
  // of `float`.
  if constexpr (requires { ValueTypeOf<Value>::value; }) {
    return ValueTypeOf<Value>::value;
  } else if constexpr (std::is_enum_v<Value>) {
    return stored_type_of<std::underlying_type_t<Value>>();
#if KOKKOS_VERSION >= 30600
  } else if constexpr (std::is_same_v<Value, Kokkos::Experimental::bhalf_t>) {
    return ValueType::bfloat16;
#endif
  } else {
    static_assert(std::is_same_v<Value, Kokkos::Experimental::half_t>,
                  "no file format has this value type; give each field of a struct as "
                  "sluice::member(view, &Struct::field), or specialize sluice::ValueTypeOf");
    return ValueType::float16;
  }
}

/// Whether `Components` applies to the elements. A `ValueTypeOf` that the program has specialized
/// for a small array takes precedence.
template <class Container>
inline constexpr bool has_components = is_member<Container> || !requires {
  ValueTypeOf<typename ViewIn<Container>::non_const_value_type>::value;
};

template <class Container>
constexpr ValueType value_type_in() {
  if constexpr (has_components<Container>)
    return stored_type_of<typename ComponentsIn<Container>::Scalar>();
  else
    return stored_type_of<typename ViewIn<Container>::non_const_value_type>();
}

/// Returns one side of a container as an `ArraySpan`, or a `ConstArraySpan` if it is read-only.
template <Side side = Side::device, class Container>
auto typed_span_of(const Container& container) {
  const auto view = view_in<side>(container);
#if KOKKOS_VERSION < 40400
  using Traits = typename ViewIn<Container>::traits;
  static_assert(
      !std::is_same_v<typename Traits::specialize, Kokkos::Array<>> ||
          std::is_same_v<typename Traits::array_layout, Kokkos::LayoutRight>,
      "before Kokkos 4.4, a View of Kokkos::Array holds whole arrays only in LayoutRight");
#endif
  const auto values = detail::values_of(view);
  StridedLayout layout{sizeof(typename ViewIn<Container>::value_type)};
  int rank = rank_of<ViewIn<Container>>;
  if constexpr (DynamicRankContainer<std::remove_cvref_t<decltype(container_of(container))>>)
    rank = static_cast<int>(container_of(container).rank());
  for (int axis = 0; axis < rank; ++axis)
    layout.add_axis(view.extent(axis), view.stride(axis) * layout.element_bytes);
  if constexpr (has_components<Container>) {
    layout.element_bytes = sizeof(typename ComponentsIn<Container>::Scalar);
    ComponentsIn<Container>::add_axes(layout);
  }
  using Byte = std::conditional_t<is_read_only<Container>, const std::byte, std::byte>;
  auto* first = static_cast<Byte*>(values.data());
  if constexpr (is_member<Container>) first += first != nullptr ? container.offset : 0;
  return std::conditional_t<is_read_only<Container>, ConstArraySpan, ArraySpan>(
      layout, value_type_in<Container>(), first, values.space());
}

/// Returns the memory that a save reads: for a `DualView`, the side that was modified last.
template <class Container>
ConstArraySpan newest_span_of(const Container& container) {
  if constexpr (is_dual<Container>) {
    if (container_of(container).need_sync_device()) return typed_span_of<Side::host>(container);
  }
  return typed_span_of(container);
}

/// Returns the memory that a read fills. For a `DualView` that is the device side, which is
/// synchronized first, so that the elements which the read does not write are current too.
template <class Container>
ArraySpan destination_of(const Container& container) {
  static_assert(!is_read_only<Container>, "a read needs a View whose values are not const");
  if constexpr (is_dual<Container>) {
    auto dual = container_of(container);
    dual.sync_device();
  }
  return typed_span_of(container);
}

/// Marks the device side of a `DualView` as modified by a read. If the read has ended, it also
/// copies that side to the host. Otherwise the host side stays marked as out of date.
template <class Container>
void note_read_into(const Container& container, [[maybe_unused]] bool has_ended) {
  if constexpr (is_dual<Container>) {
    auto dual = container_of(container);
    dual.modify_device();
    if (has_ended) dual.sync_host();
  }
}

}  // namespace detail

/// Selects one field of a container of structs, so that the field can be saved or read as an array
/// of its own.
///
/// For example, `member(particles, &Particle::position)` has the shape `(n, 3)` if `position` is a
/// `double[3]`. A read or a restore leaves the other fields unchanged.
/// @param structs A View or other container of structs, or another Member, for a nested field.
/// @param field A pointer to a data member of the element type. The member is a number, or a small
///   array of numbers.
/// @return A Member, which `add`, `save` and the reads of stored arrays take in place of a View. It
///   shares the allocation of `structs`.
template <detail::ArrayContainer Container, class Field, class Struct>
[[nodiscard]] Member<Container, Field> member(const Container& structs, Field Struct::*field) {
  using Value = typename detail::ComponentsIn<Container>::Scalar;
  static_assert(std::is_base_of_v<Struct, Value>, "the field must be one of the View's value type");
  // The offset is measured on a local object, because the container may be in device memory.
  alignas(Value) std::array<std::byte, sizeof(Value)> room{};
  const auto& sample = *reinterpret_cast<const Value*>(room.data());
  auto offset =
      static_cast<std::size_t>(reinterpret_cast<const std::byte*>(&(sample.*field)) - room.data());
  if constexpr (detail::is_member<Container>) offset += structs.offset;
  return {structs, offset};
}

}  // namespace sluice
