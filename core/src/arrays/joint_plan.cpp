#include "arrays/joint_plan.hpp"

#include "arrays/fit.hpp"
#include "arrays/tiled_box.hpp"
#include "plan/thresholds.hpp"

namespace sluice::detail {
namespace {

std::uint64_t checksum_of(std::string_view text) { return checksum(text.data(), text.size()); }

std::uint64_t fingerprint(const ArrayHeading& array, bool is_placed) {
  return checksum_of(fmt::format("{} {} {} {}", facts_of(array.type).name, shape_text(array.shape),
                                 is_placed, array.name));
}

std::uint64_t fingerprint(const std::string& name, const Attributes::Value& value) {
  return checksum_of(fmt::format("{} {}{}", name.size(), name, attribute_text(value)));
}

/// Of its values, whatever its layout and its space.
std::uint64_t fingerprint(const ArrayMemory& view) {
  if (view.bytes() == 0) return 0;
  const TiledBox box({view.cells, 0, ChecksumTable{0, 8 * kib}}, false, view,
                     {thresholds::turned_tile, thresholds::tile_row_for_device});
  std::atomic<std::uint64_t> sum = 0;
  (void)move_tiles({&box, 1}, {default_lanes(any_node), any_node, view.bytes()}, nullptr,
                   [&](std::size_t, const Cells& tile, TileCopier& copier) {
                     const Strided values = Strided::row_major_at(
                         copier.buffer(tile.count() * box.cell_bytes()), tile, box.cell_bytes());
                     copier.get(values, box.memory, tile);
                     box.for_each_checksum(
                         tile, values,
                         [&](const Index&, std::uint64_t, std::uint64_t one) { sum += one; });
                     return Receipt();
                   });
  return sum;
}

void require_leaders_attributes(const CheckpointAttributes& own,
                                std::span<const std::uint64_t> leaders) {
  const std::set<std::uint64_t> saved(leaders.begin(), leaders.end());
  for (const std::string& name : own.fresh) {
    const Attributes::Value& value = own.values.all().at(name);
    if (saved.contains(fingerprint(name, value))) continue;
    fail(ErrorKind::invalid_argument,
         "its attribute {} is {}, but only that of rank 0 is saved, which differs; set it on rank "
         "0 alone, or add the ranks' values as boxes of an array",
         in_quotes(name), in_quotes(attribute_text(value)));
  }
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

JointPlan::JointPlan(const RankGroup& group, CheckpointViews& views,
                     const CheckpointAttributes& attributes, std::uint64_t step, Stream stream) {
  // Each says the fingerprints of its attributes if it leads, its step, and its arrays.
  const std::vector<Words> said = group.gather([&] {
    Words words{0};
    for (const auto& [name, value] : attributes.values.all()) {
      if (group.leads() && group.size() > 1) words.push_back(fingerprint(name, value));
    }
    words.front() = words.size() - 1;
    const std::span<const NamedSpan> added = views.take_for_use();
    words.insert(words.end(), {step, added.size()});
    for (const NamedSpan& view : added) add_own(group, view, stream, words);
    return words;
  });
  group.agree([&] {
    for (std::size_t rank = 0; rank < said.size(); ++rank) {
      WordReader words(said[rank]);
      const auto attributes_there = words.next(words.next());
      add_boxes_of(rank, words, group, step);
      if (rank == 0 && !group.leads()) require_leaders_attributes(attributes, attributes_there);
    }
    for (const PlannedArray& array : arrays) require_cover(array, group.rank());
  });
}

void JointPlan::add_own(const RankGroup& group, const NamedSpan& view, Stream stream, Words& said) {
  const PlannedArray& array = arrays.emplace_back(PlannedArray{whole_array_of(view)});
  const auto start = view.placement ? std::optional(view.placement->start) : std::nullopt;
  ArrayMemory& memory =
      own.emplace_back(view.memory, start_in(array, in_quotes(view.name), view.memory, start));
  std::uint64_t of_values = 0;
  if (!view.placement && group.size() > 1) {
    wait_for(stream);
    of_values = fingerprint(memory);
    if (!group.leads()) memory.cells.extents = {};
  }
  fingerprints_.emplace_back(fingerprint(array, view.placement.has_value()), of_values);
  said.insert(said.end(), {fingerprints_.back().first, of_values});
  said.insert(said.end(), memory.cells.start.begin(), memory.cells.start.end());
  said.insert(said.end(), memory.cells.extents.begin(), memory.cells.extents.end());
}

void JointPlan::add_boxes_of(std::size_t rank, WordReader said, const RankGroup& group,
                             std::uint64_t step) {
  const std::uint64_t its_step = said.next();
  if (const std::uint64_t count = said.next(); its_step != step || count != arrays.size()) {
    fail(ErrorKind::invalid_argument, "it saves {} arrays as step {}, but rank {} saves {} as {}",
         arrays.size(), step, rank, count, its_step);
  }
  for (std::size_t index = 0; index < arrays.size(); ++index) {
    PlannedArray& array = arrays[index];
    if (said.next() != fingerprints_[index].first) {
      fail(ErrorKind::invalid_argument,
           "rank {} has another name, type or shape in the place of {}", rank,
           in_quotes(array.name));
    }
    if (said.next() != fingerprints_[index].second) {
      fail(ErrorKind::invalid_argument,
           "{} has no box, and other values on rank {} than on rank {}; give each rank's View its "
           "Placement",
           in_quotes(array.name), rank, group.rank());
    }
    array.boxes.push_back({{padded(said.next(max_rank), 0), padded(said.next(max_rank), 0)}});
  }
}

void JointPlan::append_places(Words& words) const {
  for (const PlannedArray& array : arrays) {
    for (const StoredBox& box : array.boxes)
      words.insert(words.end(), {box.offset, box.checksums->offset, box.checksums->block_bytes});
  }
}

void JointPlan::take_places(WordReader& words) {
  for (PlannedArray& array : arrays) {
    for (StoredBox& box : array.boxes) {
      box.offset = words.next();
      box.checksums = {words.next(), words.next()};
    }
  }
}

}  // namespace sluice::detail
