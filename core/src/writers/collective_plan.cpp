#include "writers/collective_plan.hpp"

#include "writers/merge_boxes.hpp"

namespace sluice::detail {
namespace {

[[noreturn]] void fail_for_count(std::span<const std::span<const std::uint64_t>> lists) {
  const auto odd = std::ranges::find_if(lists, [&](auto one) { return one[0] != lists[0][0]; });
  fail(ErrorKind::invalid_argument, "rank 0 saves {} arrays, but rank {} saves {}", lists[0][0],
       odd - lists.begin(), odd->front());
}

/// Advances to the next array, checks that all ranks agree on it, and returns each rank's
/// description of its own part.
std::vector<WordReader> next_array(std::span<WordReader> shapes) {
  std::vector<WordReader> local;
  std::span<const std::uint64_t> root_words;
  for (WordReader& words : shapes) {
    const auto common = words.list();
    if (local.empty()) root_words = common;
    if (!std::ranges::equal(common, root_words))
      fail_for_difference(root_words, common, local.size());
    local.emplace_back(words.list());
  }
  return local;
}

/// Serializes a value for a bitwise comparison, which unlike `==` distinguishes 0 from -0 and
/// matches NaN with itself.
Words words_of(const Attributes::Value& value) {
  Attributes one;
  one.set("", value);
  Words words;
  append_attributes(words, one);
  return words;
}

void require_same_attributes(const Attributes& saved, WordReader& messages, std::size_t rank,
                             const std::string* array) {
  const Attributes fresh = take_attributes(messages);
  for (const auto& [name, value] : fresh.all()) {
    if (saved.contains(name) && words_of(saved.all().at(name)) == words_of(value)) continue;
    fail(ErrorKind::invalid_argument,
         "rank {}: its attribute {}{} is {}, but only that of rank 0 is saved, which differs; set "
         "it "
         "on rank 0 alone, or add the ranks' values as an array",
         rank, in_quotes(name), array != nullptr ? " of " + in_quotes(*array) : "",
         in_quotes(attribute_text(value)));
  }
}

}  // namespace

bool CollectivePlan::join(const LocalPart& local, std::span<WordReader> messages,
                          FacesByName& faces,
                          const std::function<void(std::span<PlannedArray>)>& arrange) {
  Words attributes;
  for (const LocalArray& array : local.arrays)
    append_attributes(attributes, array.added->settings->attributes.values);
  std::vector<std::span<const std::uint64_t>> lists;
  for (WordReader& words : messages) lists.push_back(words.list());
  if (attributes == attributes_ && std::ranges::equal(lists, shapes_, std::ranges::equal))
    return true;
  forget();
  layout.arrays.clear();
  layout.kept.clear();
  std::vector<WordReader> shapes;
  shapes.reserve(lists.size());
  for (const auto list : lists) shapes.emplace_back(list.subspan(1));
  const auto has_ended = [](const WordReader& words) { return words.size() == 0; };
  bool are_faces_correct = true;
  for (const LocalArray& array : local.arrays) {
    if (std::ranges::any_of(shapes, has_ended)) fail_for_count(lists);
    FaceAxes axes = array.shared_faces;
    layout.arrays.push_back(merge_boxes(array, next_array(shapes), axes));
    if (axes == array.shared_faces) continue;
    faces[array.spec.name] = axes;
    are_faces_correct = false;
  }
  if (!std::ranges::all_of(shapes, has_ended)) fail_for_count(lists);
  if (!are_faces_correct) return false;
  places_.assign(messages.size(), {});
  for (PlannedArray& array : layout.arrays) {
    const std::size_t first_axis = max_rank - std::max<std::size_t>(array.shape.size(), 1);
    for (StoredBox& stored : array.boxes) {
      if (stored.size > 0) places_[stored.writer].push_back({&stored, first_axis});
    }
  }
  arrange(layout.arrays);
  for (const auto list : lists) shapes_.emplace_back(list.begin(), list.end());
  attributes_ = std::move(attributes);
  return true;
}

void CollectivePlan::require_same_values(const LocalPart& local, const Attributes& attributes,
                                         std::span<WordReader> messages) {
  std::vector<std::uint64_t> sums(local.arrays.size());
  for (std::size_t rank = 0; rank < messages.size(); ++rank) {
    WordReader& words = messages[rank];
    for (auto sum = sums.begin(); const LocalArray& array : local.arrays) {
      const NamedSpan& added = *array.added;
      const std::uint64_t hash = words.next();
      if (rank == 0 || distribution_kind(added) != DistributionKind::replicated) {
        *sum += hash;
      } else if (hash != *sum) {
        fail(ErrorKind::invalid_argument, "{} has {}other values on rank {} than on rank 0{}",
             in_quotes(added.name), added.is_constant ? "" : "no box, and ", rank,
             added.is_constant ? "" : "; give each rank's View its Placement");
      }
      ++sum;
      require_same_attributes(added.settings->attributes.values, words, rank, &added.name);
    }
    require_same_attributes(attributes, words, rank, nullptr);
  }
  for (auto sum = sums.begin(); const LocalArray& array : local.arrays) {
    if (*sum++ == 0 || distribution_kind(*array.added) != DistributionKind::placed) continue;
    fail(ErrorKind::invalid_argument,
         "the boxes of {} overlap by one layer, but neighbours have other values there; make a "
         "shared face the same on both, or add the Views without their ghost cells",
         in_quotes(array.spec.name));
  }
}

void CollectivePlan::take_chunks(unsigned rank, WordReader& messages, std::uint64_t room) {
  for (const Place& place : places_[rank]) {
    if (!place.stored->chunk_extents) continue;
    place.stored->chunks.resize(place.stored->chunk_count());
    for (StoredChunk& chunk : place.stored->chunks)
      chunk = {room + messages.next(), static_cast<std::uint32_t>(messages.next())};
  }
}

void CollectivePlan::append_places(unsigned rank, Words& words) const {
  words.reserve(words.size() + 5 * places_[rank].size() + 32);
  for (const auto& [stored, first_axis] : places_[rank]) {
    const ChecksumTable table = stored->checksums.value_or(ChecksumTable{0, 0});
    append(words, {stored->offset, table.offset, table.block_bytes, table.is_text ? 1U : 0U,
                   stored->box.start[first_axis]});
  }
}

}  // namespace sluice::detail
