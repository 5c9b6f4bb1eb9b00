#pragma once

#include <bitset>
#include <optional>
#include <span>

#include "arrays/box_plan.hpp"

// The boxes of a face-centred field overlap by one layer. That layer is stored once, by the box in
// which it comes first.
namespace sluice::detail {

/// The axes along which neighbours share a face.
using FaceAxes = std::bitset<max_rank>;

/// What is stored of a box in an array of the extents `whole`.
[[nodiscard]] IndexBox without_last_faces(IndexBox box, const Index& whole, FaceAxes axes);

/// The axes for which the boxes hold every element once. It tries `likely` first.
[[nodiscard]] std::optional<FaceAxes> find_face_axes(std::span<const IndexBox> boxes,
                                                     const Index& whole, FaceAxes likely);

/// A hash of the values on a View's shared faces. The sum over all ranks is 0 if neighbours have
/// the same values there. No work may still change the View.
[[nodiscard]] std::uint64_t face_balance(const PlacedView& view, const Index& whole, FaceAxes axes);

}  // namespace sluice::detail
