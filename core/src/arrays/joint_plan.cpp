#include "arrays/joint_plan.hpp"

#include "arrays/fit.hpp"

namespace sluice::detail {
namespace {

/// What a rank says of each array: a fingerprint of all but its box, and that box.
constexpr std::size_t words_for_array = 1 + 2 * max_rank;

std::uint64_t fingerprint(const ArrayHeading& array, bool is_placed) {
  const std::string text = fmt::format("{} {} {} {}", facts_of(array.type).name,
                                       shape_text(array.shape), is_placed, array.name);
  return checksum(text.data(), text.size());
}

/// Each rank looks at its own box only, so that none of them takes quadratic time.
void require_cover(const PlannedArray& array, unsigned rank) {
  std::uint64_t covered = 0;
  for (std::size_t other = 0; other < array.boxes.size(); ++other) {
    const Cells& cells = array.boxes[other].cells;
    covered += cells.count();
    if (other != rank && cells.within(array.boxes[rank].cells).count() > 0) {
      fail(ErrorKind::invalid_argument,
           "its box of {} overlaps that of rank {}; add the Views without their ghost cells",
           in_quotes(array.name), other);
    }
  }
  if (covered < array.cells().count()) {
    fail(ErrorKind::invalid_argument, "the boxes of {} hold only {} of the {} values of {}",
         in_quotes(array.name), covered, array.cells().count(), shape_text(array.shape));
  }
}

}  // namespace

ArrayHeading whole_array_of(const NamedSpan& view) {
  ArrayHeading whole = heading_of(view.name, view.memory);
  if (view.placement) whole.shape = view.placement->shape;
  return whole;
}

JointPlan::JointPlan(const RankGroup& group, std::span<const NamedSpan> views, std::uint64_t step) {
  const std::vector<Words> said = group.gather([&] {
    Words words{step};
    for (const NamedSpan& view : views) {
      const PlannedArray& array = arrays.emplace_back(PlannedArray{whole_array_of(view)});
      const auto start = view.placement ? std::optional(view.placement->start) : std::nullopt;
      Cells& cells =
          own.emplace_back(view.memory, start_in(array, in_quotes(view.name), view.memory, start))
              .cells;
      if (!view.placement && !group.leads()) cells.extents = {};
      words.push_back(fingerprint(array, view.placement.has_value()));
      words.insert(words.end(), cells.start.begin(), cells.start.end());
      words.insert(words.end(), cells.extents.begin(), cells.extents.end());
    }
    return words;
  });
  ranks = said.size();
  group.agree([&] {
    for (std::size_t rank = 0; rank < ranks; ++rank) {
      const Words& words = said[rank];
      if (words.front() != step || words.size() != said[group.rank()].size()) {
        fail(ErrorKind::invalid_argument,
             "it saves {} arrays as step {}, but rank {} saves {} as {}", arrays.size(), step, rank,
             words.size() / words_for_array, words.front());
      }
      for (std::size_t index = 0; index < arrays.size(); ++index) {
        const auto entry = std::span(words).subspan(1 + index * words_for_array, words_for_array);
        if (entry.front() != said[group.rank()][1 + index * words_for_array]) {
          fail(ErrorKind::invalid_argument,
               "rank {} has another name, type or shape in the place of {}", rank,
               in_quotes(arrays[index].name));
        }
        arrays[index].boxes.push_back(
            {{padded(entry.subspan(1, max_rank), 0), padded(entry.last(max_rank), 0)}});
      }
    }
    for (const PlannedArray& array : arrays) require_cover(array, group.rank());
  });
}

Words JointPlan::places() const {
  Words words;
  for (const PlannedArray& array : arrays) {
    for (const StoredBox& box : array.boxes)
      words.insert(words.end(), {box.offset, box.checksums->offset, box.checksums->block_bytes});
  }
  return words;
}

void JointPlan::take_places(std::span<const std::uint64_t> places) {
  for (PlannedArray& array : arrays) {
    for (StoredBox& box : array.boxes) {
      box.offset = places[0];
      box.checksums = {places[1], places[2]};
      places = places.subspan(3);
    }
  }
}

}  // namespace sluice::detail
