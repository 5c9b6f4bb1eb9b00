#pragma once

#include <bitset>
#include <optional>
#include <span>

#include "arrays/box_plan.hpp"

// The boxes of a face-centred field overlap by one layer. That layer is stored once, by the box in
// which it is the first layer.
namespace sluice::detail {

/// The axes along which neighbours share a face.
using FaceAxes = std::bitset<max_rank>;

/// The stored part of `box`, in an array with the extents `whole`.
[[nodiscard]] IndexBox without_last_faces(IndexBox box, const Index& whole, FaceAxes axes);

/// The shared-face axes with which the boxes cover every element exactly once. `likely` is tried
/// first.
[[nodiscard]] std::optional<FaceAxes> find_face_axes(std::span<const IndexBox> boxes,
                                                     const Index& whole, FaceAxes likely);

/// A hash of the values on a View's shared faces. The sum over all ranks is 0 if neighbours agree
/// on those values. No pending work may still change the View.
[[nodiscard]] std::uint64_t face_balance(const PlacedView& view, const Index& whole, FaceAxes axes);

}  // namespace sluice::detail
