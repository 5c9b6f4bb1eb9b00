#pragma once

#include "arrays/box_plan.hpp"

// Checks that a View matches a stored array, and locates the View in the array. An error message
// describes both the View and the array.
namespace sluice::detail {

/// The name, type and shape of an array that consists of exactly the View's values.
[[nodiscard]] ArraySpec spec_of(std::string name, const ConstArraySpan& view);

/// The View's memory. Throws if its elements alias each other, or are not in the View's declared
/// memory space.
[[nodiscard]] StridedMemory memory_of(const ConstArraySpan& view);

/// Throws unless a View of this type and rank can take values of `source`.
void require_type_and_rank(const StoredArray& source, ValueType type, std::size_t rank);

/// Locates the View at `start` in the array. Without `start`, the View must have the array's shape.
[[nodiscard]] PlacedView place_view(const ConstArraySpan& view, const ArraySpec& array,
                                    const std::optional<Indices>& start);
/// Locates a View that has passed `require_type_and_rank`. The result includes the axes that
/// `source` has fixed with `index()`.
[[nodiscard]] PlacedView place_view(const ConstArraySpan& view, const StoredArray& source);

}  // namespace sluice::detail
