#include "writers/merge_boxes.hpp"

namespace sluice::detail {
namespace {

using CountSpan = std::span<const std::uint64_t>;

void add_box(PlannedArray& array, StoredBox stored, std::size_t rank) {
  stored.writer = static_cast<unsigned>(rank);
  if (stored.size > 0) array.boxes.push_back(std::move(stored));
}

[[noreturn]] void fail_as_not_covered(const PlannedArray& array,
                                      const std::vector<IndexBox>& boxes) {
  const BoxTree tree(boxes);
  std::uint64_t covered = 0;
  for (std::size_t rank = 0; rank < boxes.size(); ++rank) {
    covered += boxes[rank].count();
    for (const std::size_t other : tree.intersecting(boxes[rank])) {
      if (other == rank) continue;
      fail(ErrorKind::invalid_argument,
           "rank {}: its box of {} overlaps that of rank {}; add the Views without their ghost "
           "cells",
           rank, in_quotes(array.name), other);
    }
  }
  fail(ErrorKind::invalid_argument, "the boxes of {} hold only {} of the {} values of {}",
       in_quotes(array.name), covered, array.box().count(), shape_text(array.shape));
}

void join_placed(PlannedArray& array, std::span<WordReader> messages, FaceAxes& faces) {
  const Index whole = array.box().extents;
  std::vector<IndexBox> boxes;
  for (WordReader& words : messages) boxes.push_back(words.box(array.shape.size()));
  const std::optional<FaceAxes> found = find_face_axes(boxes, whole, faces);
  if (!found) fail_as_not_covered(array, boxes);
  faces = *found;
  array.boxes.reserve(boxes.size());
  for (std::size_t rank = 0; rank < boxes.size(); ++rank)
    add_box(array, array.stored_box(without_last_faces(boxes[rank], whole, faces)), rank);
}

/// Takes the array's inner extents from the first rank that has rows or blocks, and throws if
/// another rank differs. `shapes` has nullopt for a rank that has none.
void take_inner_shape(PlannedArray& array, DistributionKind kind,
                      std::span<const std::optional<CountSpan>> shapes) {
  std::optional<std::size_t> first;
  for (std::size_t rank = 0; rank < shapes.size(); ++rank) {
    if (!shapes[rank]) continue;
    const auto shape = with_unknown_length({}, kind, *shapes[rank]).shape;
    if (!first) {
      first = rank;
      array.shape = shape;
    } else if (shape != array.shape) {
      fail(ErrorKind::invalid_argument,
           "{} has a View of the shape {} on rank {}, and of {} on rank {}; {}",
           in_quotes(array.name), shape_text(*shapes[*first]), *first, shape_text(*shapes[rank]),
           rank,
           kind == DistributionKind::blocks
               ? "all blocks must have one shape"
               : "concatenated Views may differ only in their first extent");
    }
  }
}

void join_rows(PlannedArray& array, std::span<WordReader> messages) {
  std::vector<std::optional<CountSpan>> shapes;
  for (WordReader& words : messages) {
    const CountSpan shape = words.next(words.size());
    shapes.push_back(shape.front() > 0 ? std::optional(shape) : std::nullopt);
  }
  take_inner_shape(array, DistributionKind::concatenated, shapes);
  const std::size_t axis = max_rank - array.shape.size();
  std::uint64_t start = 0;
  std::uint64_t total = 0;
  for (std::size_t rank = 0; rank < shapes.size(); ++rank) {
    if (!shapes[rank]) continue;
    StoredBox stored =
        array.stored_box(first_box_of(array, DistributionKind::concatenated, *shapes[rank]));
    stored.box.start[axis] = std::exchange(start, start + stored.box.extents[axis]);
    total += shapes[rank]->front();
    add_box(array, std::move(stored), rank);
  }
  array.shape.front() = total;
}

void join_blocks(PlannedArray& array, std::span<WordReader> messages) {
  std::vector<std::optional<CountSpan>> shapes;
  std::uint64_t total = 0;
  for (WordReader& words : messages) {
    shapes.push_back(words.size() > 0 ? std::optional(words.list()) : std::nullopt);
    total += words.size();
  }
  array.shape.assign(std::max<std::size_t>(array.dimensions.size(), 1), 0);
  take_inner_shape(array, DistributionKind::blocks, shapes);
  StoredBox stored = array.stored_box(first_box_of(array, DistributionKind::blocks, {}));
  array.shape.front() = total;
  array.boxes.reserve(total);
  std::vector<std::optional<std::size_t>> owners(total);
  for (std::size_t rank = 0; rank < messages.size(); ++rank) {
    for (const std::uint64_t number : messages[rank].next(messages[rank].size())) {
      if (number >= total) continue;
      if (const auto other = std::exchange(owners[number], rank)) {
        fail(ErrorKind::invalid_argument, "block {} of {} is given twice, {}", number,
             in_quotes(array.name),
             *other == rank ? fmt::format("by rank {}", rank)
                            : fmt::format("by the ranks {} and {}", *other, rank));
      }
      stored.box.start[max_rank - array.shape.size()] = number;
      add_box(array, stored, rank);
    }
  }
  const auto missing = std::ranges::find_if(owners, [](auto owner) { return !owner; });
  if (missing == owners.end()) return;
  fail(ErrorKind::invalid_argument,
       "block {} of {} is missing; the {} blocks must have the numbers 0 to {}",
       missing - owners.begin(), in_quotes(array.name), total, total - 1);
}

}  // namespace

PlannedArray merge_boxes(const LocalArray& array, std::vector<WordReader> messages,
                         FaceAxes& faces) {
  const ArraySettings& settings = *array.added->settings;
  PlannedArray joined{array.spec, {}, settings.dimensions, settings.attributes.values};
  switch (distribution_kind(*array.added)) {
    case DistributionKind::replicated: add_box(joined, joined.stored_box(joined.box()), 0); break;
    case DistributionKind::placed: join_placed(joined, messages, faces); break;
    case DistributionKind::concatenated: join_rows(joined, messages); break;
    case DistributionKind::blocks: join_blocks(joined, messages);
  }
  settings.require_dimensions_for(joined.shape.size());
  if (joined.boxes.empty()) joined.boxes.push_back(joined.stored_box(joined.box()));
  return joined;
}

}  // namespace sluice::detail
