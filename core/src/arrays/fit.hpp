#pragma once

#include "formats/description.hpp"

// Whether a View fits an array. Nothing is ever converted, and a refusal names both sides.
namespace sluice::detail {

/// What an array of just the View's values would be.
[[nodiscard]] ArrayHeading heading_of(std::string name, const TypedSpan& view);

void require_type_and_rank(const ArrayHeading& array, const std::string& title, ValueType type,
                           std::size_t rank);

/// The cell at which the View lies in the array. With no `start`, the two must have one shape.
[[nodiscard]] Index start_in(const ArrayHeading& array, const std::string& title,
                             const TypedSpan& view, const std::optional<Indices>& start);

}  // namespace sluice::detail
