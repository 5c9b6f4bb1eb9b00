#pragma once

// Describes the memory of a View as a range of bytes.

#include <cstddef>
#include <memory>
#include <string>
#include <type_traits>

#include <sluice/error.hpp>
#include <sluice/kokkos/interop.hpp>
#include <sluice/kokkos/until_finalize.hpp>
#include <sluice/registration.hpp>
#include <sluice/strided_layout.hpp>

namespace sluice {
namespace detail {

// In Kokkos 3, `span_is_contiguous` is wrong for some strides, and `span` and `size` can overflow
// past 2^32 elements. These functions therefore use only a View's extents and strides.

template <class View>
inline constexpr int rank_of = View::traits::dimension::rank;

template <class View>
KOKKOS_FUNCTION std::size_t value_count(const View& view) {
  std::size_t count = 1;
  for (int axis = 0; axis < rank_of<View>; ++axis) count *= view.extent(axis);
  return count;
}

/// Whether the elements fill one range of memory, with no gaps and no aliasing.
template <class View>
KOKKOS_FUNCTION bool is_packed(const View& view) {
  const std::size_t count = value_count(view);
  // From the innermost axis outwards, some axis must have a stride equal to the number of elements
  // that the axes before it cover.
  for (std::size_t filled = 1; filled < count;) {
    int axis = 0;
    while (axis < rank_of<View> && (view.extent(axis) == 1 || view.stride(axis) != filled)) ++axis;
    if (axis == rank_of<View>) return false;
    filled *= view.extent(axis);
  }
  return true;
}

/// Returns the address of the first element, and the total size of the elements without gaps.
template <class View>
auto values_of(const View& view) {
  using Value = typename View::value_type;
  static_assert(std::is_trivially_destructible_v<Value> && !std::is_polymorphic_v<Value>,
                "Sluice moves plain bytes, which cannot restore this value type");
  return BasicSpan<std::conditional_t<std::is_const_v<Value>, const void, void>>(
      view.data(), value_count(view) * sizeof(Value), space_v<typename View::memory_space>);
}

template <class View>
StridedLayout layout_of_view(const View& view) {
  StridedLayout layout{sizeof(typename View::value_type)};
  for (int axis = 0; axis < rank_of<View>; ++axis)
    layout.add_axis(view.extent(axis), view.stride(axis) * layout.element_bytes);
  return layout;
}

template <class View>
StridedSpan strided_span_of(const View& view) {
  if (is_packed(view)) return {detail::values_of(view)};
  return {detail::values_of(view), layout_of_view(view)};
}

/// The record in which Kokkos counts the references to an allocation. It lives as long as the
/// memory.
using AllocationRecord = Kokkos::Impl::SharedAllocationRecord<void, void>;

/// Returns the allocation record of a View, or null for an unmanaged View. Kokkos has no public way
/// to get the record.
template <class View>
AllocationRecord* record_of(const View& view) {
  if constexpr (requires { view.impl_track(); })
    return view.impl_track().template get_record<void>();
  else
    return nullptr;
}

/// A span that points to a View's allocation record, so that a `Registration` can take a reference
/// to the memory. The span itself takes no reference, because Kokkos's count may not be atomic.
template <class Void>
struct ViewSpan : BasicSpan<Void> {
  using BasicSpan<Void>::BasicSpan;
  ViewSpan(BasicSpan<Void> bytes, AllocationRecord* owner = nullptr)
      : BasicSpan<Void>(bytes), record(owner) {}

  AllocationRecord* record = nullptr;
};

/// Returns the memory from a View's first element to the end of its last, gaps included.
template <class View>
auto hull_of(const View& view) {
  const auto values = detail::values_of(view);
  return ViewSpan(BasicSpan(values.data(), layout_of_view(view).reach(), values.space()),
                  record_of(view));
}

}  // namespace detail

/// Returns the memory of a contiguous View, for the calls that take spans or segments. It does not
/// fence.
/// @param view A `Kokkos::View` of any rank and memory space.
/// @return An object that converts to `Span`, or only to `ConstSpan` if the elements are const. It
///   does not keep the View alive.
/// @throws sluice::Error `invalid_argument` if the View is strided or padded.
template <detail::KokkosView View>
auto span_of(const View& view) {
  if (!detail::is_packed(view)) {
    throw Error(
        ErrorKind::invalid_argument,
        "the View '" + view.label() + "' is strided or padded, and so is no single span of memory");
  }
  return detail::hull_of(view);
}

namespace detail {

template <>
struct RegistrationTraits<ViewSpan<void>> {
  struct Kept {
    Kept(const Storage& storage, const ViewSpan<void>& span) {
      reference.assign_allocated_record_to_uninitialized(span.record);
      registration = register_buffer(storage, span, span.record != nullptr);
    }
    Kokkos::Impl::SharedAllocationTracker reference;
    std::shared_ptr<const void> registration;
  };

  static std::shared_ptr<const void> keep_registered(const Storage& storage,
                                                     const ViewSpan<void>& span) {
    return UntilFinalize<Kept>::make(storage, span);
  }
};

template <KokkosView View>
struct RegistrationTraits<View> {
  static std::shared_ptr<const void> keep_registered(const Storage& storage, const View& view) {
    return RegistrationTraits<ViewSpan<void>>::keep_registered(storage, hull_of(view));
  }
};

}  // namespace detail
}  // namespace sluice
