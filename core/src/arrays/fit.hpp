#pragma once

#include "arrays/box_plan.hpp"

// Whether a View fits an array, and where it lies in it. A refusal names both sides.
namespace sluice::detail {

/// What an array of just the View's values would be.
[[nodiscard]] ArrayHeading heading_of(std::string name, const ConstArraySpan& view);

/// Throws if the View's values share their memory, or do not lie in its space.
[[nodiscard]] StridedMemory memory_of(const ConstArraySpan& view);

/// Throws unless a View of this type and rank can take values of `source`.
void require_type_and_rank(const StoredArray& source, ValueType type, std::size_t rank);

/// With no `start`, the View must have the array's shape.
[[nodiscard]] PlacedView place_view(const ConstArraySpan& view, const ArrayHeading& array,
                                    const std::optional<Indices>& start);
/// For a View that has passed `require_type_and_rank`. The result has the axes that `source` has
/// fixed too.
[[nodiscard]] PlacedView place_view(const ConstArraySpan& view, const StoredArray& source);

}  // namespace sluice::detail
