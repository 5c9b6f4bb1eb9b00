#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>

#include <sluice/error.hpp>
#include <sluice/kokkos/interop.hpp>
#include <sluice/registration.hpp>

namespace sluice {

/// Returns a registered range of a file as an unmanaged View, which kernels read in place from the
/// page cache.
///
/// A load cannot report a failure. After the kernels have finished, call `Registration::check()`,
/// which throws if the file has changed meanwhile.
/// @tparam Value The element type.
/// @tparam MemorySpace The memory space of the View. For a GPU, `registration` must have been made
///   for that GPU's device or managed memory.
/// @param registration A Registration of a file. It must outlive all uses of the View.
/// @return A View of rank 1 of const elements. A partial element at the end of the range is left
///   out.
/// @throws sluice::Error `invalid_argument` if the range's offset is not aligned for `Value`, and
///   the errors of `Registration::mapping()`.
template <class Value, class MemorySpace = Kokkos::DefaultExecutionSpace::memory_space>
Kokkos::View<const Value*, MemorySpace, Kokkos::MemoryTraits<Kokkos::Unmanaged>> mapped_view(
    const Registration& registration) {
  const ConstSpan bytes = registration.mapping(backend_of(space_v<MemorySpace>));
  if (reinterpret_cast<std::uintptr_t>(bytes.data()) % alignof(Value) != 0) {
    throw Error(ErrorKind::invalid_argument,
                "the registered range starts at an offset that is not aligned for this value type");
  }
  return Kokkos::View<const Value*, MemorySpace, Kokkos::MemoryTraits<Kokkos::Unmanaged>>(
      static_cast<const Value*>(bytes.data()), bytes.size() / sizeof(Value));
}

/// A temporary Registration is rejected at compile time, because the View would outlive its
/// mapping.
template <class Value, class MemorySpace = void>
void mapped_view(Registration&&) = delete;

}  // namespace sluice
