#include "checkpoints/joint_plan.hpp"

#include "arrays/array_settings.hpp"
#include "arrays/fit.hpp"
#include "arrays/pipeline.hpp"

namespace sluice::detail {
namespace {

std::uint64_t checksum_of(std::string_view text) { return checksum(text.data(), text.size()); }

std::uint64_t fingerprint(const ArrayHeading& array, bool is_placed) {
  return checksum_of(fmt::format("{} {} {} {} {}", facts_of(array.type).name,
                                 shape_text(array.shape), is_placed, array.is_compressed,
                                 array.name));
}

std::uint64_t fingerprint(const std::string& name, const Attributes::Value& value) {
  return checksum_of(fmt::format("{} {}{}", name.size(), name, attribute_text(value)));
}

/// Of its values, whatever its layout and its space.
std::uint64_t fingerprint(const ArrayHeading& array, const PlacedView& view) {
  if (view.box().count() == 0) return 0;
  const StoredBox stored{view.box(), 0, view.memory.layout.bytes(),
                         ChecksumTable{0, hdf5_block_bytes}};
  Pipeline pipeline(Direction::write, {});
  const auto& checksums = pipeline.plans.emplace_back(array, stored, view, std::nullopt).checksums;
  (void)pipeline.run({});
  return std::reduce(checksums.begin(), checksums.end());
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
    const IndexBox& box = array.boxes[other].box;
    covered += box.count();
    if (other != rank && box.within(array.boxes[rank].box).count() > 0) {
      fail(ErrorKind::invalid_argument,
           "its box of {} overlaps that of rank {}; add the Views without their ghost cells",
           in_quotes(array.name), other);
    }
  }
  if (covered < array.box().count()) {
    fail(ErrorKind::invalid_argument, "the boxes of {} hold only {} of the {} values of {}",
         in_quotes(array.name), covered, array.box().count(), shape_text(array.shape));
  }
}

}  // namespace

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
  PlannedArray& array = arrays.emplace_back(PlannedArray{whole_array_of(view)});
  array.is_compressed = view.settings->is_compressed;
  const auto start = view.placement ? std::optional(view.placement->start) : std::nullopt;
  PlacedView& placed = own.emplace_back(place_view(view.memory, array, start));
  Index& extents = placed.memory.layout.extents;
  std::uint64_t of_values = 0;
  if (!view.placement && group.size() > 1) {
    wait_for(stream);
    of_values = fingerprint(array, placed);
    if (!group.leads()) extents = {};
  }
  fingerprints_.emplace_back(fingerprint(array, view.placement.has_value()), of_values);
  said.insert(said.end(), {fingerprints_.back().first, of_values});
  said.insert(said.end(), placed.start.begin(), placed.start.end());
  said.insert(said.end(), extents.begin(), extents.end());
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
           "rank {} has another name, type, shape or compression in the place of {}", rank,
           in_quotes(array.name));
    }
    if (said.next() != fingerprints_[index].second) {
      fail(ErrorKind::invalid_argument,
           "{} has no box, and other values on rank {} than on rank {}; give each rank's View its "
           "Placement",
           in_quotes(array.name), rank, group.rank());
    }
    array.boxes.push_back(
        array.stored_box({padded(said.next(max_rank), 0), padded(said.next(max_rank), 0)}));
  }
}

void JointPlan::append_places(Words& words) const {
  for (const PlannedArray& array : arrays) {
    for (const StoredBox& stored : array.boxes)
      words.insert(words.end(),
                   {stored.offset, stored.checksums->offset, stored.checksums->block_bytes});
  }
}

void JointPlan::take_places(WordReader& words) {
  for (PlannedArray& array : arrays) {
    for (StoredBox& stored : array.boxes) {
      stored.offset = words.next();
      stored.checksums = {words.next(), words.next()};
    }
  }
}

}  // namespace sluice::detail
