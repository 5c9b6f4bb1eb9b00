#include "writers/shared_faces.hpp"

#include "writers/snapshot.hpp"

namespace sluice::detail {
namespace {

/// Hashes one layer. An element that is also on a shared face of another axis belongs to twice as
/// many boxes as the other elements, and so gets half of their weight.
std::uint64_t hash_of_face(const PlacedView& view, const Index& whole, FaceAxes axes, unsigned axis,
                           std::uint64_t layer) {
  const IndexBox box = view.box();
  IndexBox face = box;
  face.start[axis] = layer;
  face.extents[axis] = 1;
  const StridedMemory part = view.memory.part(face.relative_to(box.start));
  std::vector<std::byte> values(part.layout.bytes());
  const StridedLayout layout = packed_like(part.layout);
  copy_and_finish({values.data(), layout, Space::host, Device::current(Backend::host)}, part);
  const Index steps = row_major(whole, 1);
  const std::uint64_t origin = offset_by(layout.strides, face.start);
  std::uint64_t sum = 0;
  axes.reset(axis);
  face.for_each(all_ones, [&](const Index& index) {
    std::uint64_t hash = checksum(&values[offset_by(layout.strides, index) - origin],
                                  layout.element_bytes, offset_by(steps, index) * max_rank + axis);
    for (unsigned other = 0; other < max_rank && axes.any(); ++other) {
      if (!axes[other]) continue;
      const bool is_stored = index[other] + 1 < box.end(other) || box.end(other) == whole[other];
      const bool is_new = index[other] > box.start[other] || index[other] == 0;
      hash *= (is_stored ? 1U : 0U) + (is_new ? 1U : 0U);
    }
    sum += hash;
  });
  return sum;
}

}  // namespace

IndexBox without_last_faces(IndexBox box, const Index& whole, FaceAxes axes) {
  for (unsigned axis = 0; axis < max_rank; ++axis) {
    if (axes[axis] && box.extents[axis] > 0 && box.end(axis) < whole[axis]) --box.extents[axis];
  }
  return box;
}

std::optional<FaceAxes> find_face_axes(std::span<const IndexBox> boxes, const Index& whole,
                                       FaceAxes likely) {
  const auto fits = [&](FaceAxes axes) {
    std::uint64_t covered = 0;
    for (const IndexBox& box : boxes) covered += cover_hash(without_last_faces(box, whole, axes));
    return covered == cover_hash({{}, whole});
  };
  if (fits(likely)) return likely;
  FaceAxes cut;
  for (const IndexBox& box : boxes) {
    for (unsigned axis = 0; axis < max_rank; ++axis)
      cut[axis] = cut[axis] || box.end(axis) < whole[axis];
  }
  for (unsigned bits = 0; bits < 1U << max_rank; ++bits) {
    if ((~cut & FaceAxes(bits)).none() && fits(bits)) return bits;
  }
  return std::nullopt;
}

std::uint64_t face_balance(const PlacedView& view, const Index& whole, FaceAxes axes) {
  const IndexBox box = view.box();
  std::uint64_t balance = 0;
  for (unsigned axis = 0; axis < max_rank && box.count() > 0; ++axis) {
    if (!axes[axis]) continue;
    if (box.start[axis] > 0) balance += hash_of_face(view, whole, axes, axis, box.start[axis]);
    if (box.end(axis) < whole[axis])
      balance -= hash_of_face(view, whole, axes, axis, box.end(axis) - 1);
  }
  return balance;
}

}  // namespace sluice::detail
