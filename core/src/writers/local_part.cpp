#include "writers/local_part.hpp"

#include <fmt/ranges.h>

#include "arrays/pipeline.hpp"
#include "arrays/view_matching.hpp"
#include "writers/added_views.hpp"

namespace sluice::detail {
namespace {

/// A hash of the View's values that does not depend on its layout or memory space.
std::uint64_t fingerprint(const ArraySpec& array, const PlacedView& view) {
  if (view.box().count() == 0) return 0;
  const StoredBox stored{view.box(), 0, view.memory.layout.bytes(),
                         ChecksumTable{0, hdf5_block_bytes}};
  Pipeline pipeline(Direction::write, {});
  const auto& checksums = pipeline.plans.emplace_back(array, stored, view, std::nullopt).checksums;
  (void)pipeline.run({});
  return std::reduce(checksums.begin(), checksums.end());
}

Words common_words(const LocalArray& array) {
  const ArraySettings& settings = *array.added->settings;
  const DistributionKind kind = distribution_kind(*array.added);
  Words words;
  append_text(words, array.spec.name);
  append(words, {static_cast<std::uint64_t>(kind), static_cast<std::uint64_t>(array.spec.type),
                 settings.is_compressed ? 1U : 0U, settings.stages.kept_bits.value_or(~0U),
                 array.shared_faces.to_ulong()});
  append_list(words, kind <= DistributionKind::placed ? array.spec.shape : Words());
  for (const std::string& dimension : settings.dimensions) append_text(words, dimension);
  return words;
}

/// Decodes the fields of `common_words` after the name, each as a phrase for an error message.
std::vector<std::string> common_phrases(WordReader& words) {
  static constexpr std::array kinds{"no Placement", "a Placement", "concatenated rows", "blocks"};
  std::vector<std::string> facts{kinds.at(words.next())};
  facts.push_back(fmt::format("the type {}", to_string(static_cast<ValueType>(words.next()))));
  facts.emplace_back(words.next() != 0 ? "compression" : "no compression");
  const std::uint64_t bits = words.next();
  facts.push_back(bits == ~0U ? "no keep_bits" : fmt::format("keep_bits({})", bits));
  // Skip the shared faces. They cannot differ, since all ranks got them from rank 0.
  (void)words.next();
  facts.push_back("the shape " + shape_text(words.list()));
  std::vector<std::string> dimensions;
  while (words.size() > 0) dimensions.push_back(in_quotes(words.text()));
  facts.push_back(fmt::format("the dimensions ({})", fmt::join(dimensions, ", ")));
  return facts;
}

Attributes fresh_attributes_of(const LocalAttributes& local) {
  Attributes fresh;
  for (const std::string& name : local.fresh) fresh.set(name, local.values.all().at(name));
  return fresh;
}

}  // namespace

void fail_for_difference(std::span<const std::uint64_t> root_words,
                         std::span<const std::uint64_t> others, std::size_t rank) {
  WordReader first(root_words);
  WordReader second(others);
  const std::string name = first.text();
  if (const std::string other = second.text(); other != name) {
    fail(ErrorKind::invalid_argument, "rank {} saves {} where rank 0 saves {}", rank,
         in_quotes(other), in_quotes(name));
  }
  const auto expected = common_phrases(first);
  const auto found = common_phrases(second);
  std::size_t odd = 0;
  while (odd + 1 < found.size() && found[odd] == expected[odd]) ++odd;
  fail(ErrorKind::invalid_argument, "{} has {} on rank {}, but {} on rank 0", in_quotes(name),
       found[odd], rank, expected[odd]);
}

void append_fresh(Words& words, const LocalAttributes& local, const RankGroup& group) {
  append_attributes(words, group.is_root() ? Attributes() : fresh_attributes_of(local));
}

ArraySpec with_unknown_length(ArraySpec spec, DistributionKind kind,
                              std::span<const std::uint64_t> shape) {
  spec.shape.assign(shape.begin() + (kind == DistributionKind::concatenated ? 1 : 0), shape.end());
  spec.shape.insert(spec.shape.begin(), 0);
  return spec;
}

IndexBox first_box_of(const ArraySpec& spec, DistributionKind kind,
                      std::span<const std::uint64_t> shape) {
  ArraySpec local{"", spec.type, spec.shape};
  local.shape.front() = kind == DistributionKind::concatenated ? shape.front() : 1;
  return local.box();
}

LocalPart::LocalPart(std::span<const NamedSpan* const> views, const FacesByName& faces,
                     const RankGroup& group, Stream stream)
    : shapes{views.size()}, group_(group), stream_(stream) {
  for (const NamedSpan* view : views) {
    const ArraySettings& settings = *view->settings;
    LocalArray& array = arrays.emplace_back(LocalArray{view, spec_of(view->name, view->memory)});
    array.spec.type = settings.stages.to;
    array.spec.is_compressed = settings.is_compressed;
    // `add` cannot check the type, since a call of `as` may follow it.
    require_storable_type(settings.format.value_or(Format::hdf5), view->name, settings.stages.to);
    array.spec.is_column_major =
        settings.format == Format::npy && !is_in_row_order(view->memory.layout());
    Words local;
    std::uint64_t hash = 0;
    switch (distribution_kind(*view)) {
      case DistributionKind::replicated: hash = add_replicated(array); break;
      case DistributionKind::placed:
        if (faces.contains(view->name)) array.shared_faces = faces.at(view->name);
        hash = add_placed(array, local);
        break;
      case DistributionKind::concatenated: add_rows(array, local); break;
      case DistributionKind::blocks: add_blocks(array, local);
    }
    append_list(shapes, common_words(array));
    append_list(shapes, local);
    facts.push_back(hash);
    append_fresh(facts, settings.attributes, group);
  }
}

void LocalPart::add_box(const LocalArray& array, const PlacedView& view) {
  if (view.box().count() == 0) return;
  boxes.push_back(
      {&array, array.spec.stored_box(view.box()), view, array.added->settings->conversion()});
}

std::uint64_t LocalPart::add_replicated(const LocalArray& array) {
  const NamedSpan& added = *array.added;
  const PlacedView view{memory_of(added.memory)};
  if (group_.is_root()) add_box(array, view);
  if (group_.size() == 1) return 0;
  if (!added.is_constant) wait_for(stream_);
  return fingerprint(spec_of(added.name, added.memory), view);
}

std::uint64_t LocalPart::add_placed(LocalArray& array, Words& local) {
  const auto& placement = std::get<Placement>(array.added->distribution);
  array.spec.shape = placement.shape;
  const PlacedView view = place_view(array.added->memory, array.spec, placement.start);
  append_box(local, view.box(), placement.shape.size());
  const Index whole = array.spec.box().extents;
  PlacedView stored = view;
  stored.memory.layout.extents = without_last_faces(view.box(), whole, array.shared_faces).extents;
  add_box(array, stored);
  if (array.shared_faces.none()) return 0;
  wait_for(stream_);
  return face_balance(view, whole, array.shared_faces);
}

void LocalPart::add_rows(LocalArray& array, Words& local) {
  local = array.spec.shape;
  require_rows(*array.added);
  array.spec = with_unknown_length(array.spec, DistributionKind::concatenated, local);
  add_box(array, {memory_of(array.added->memory)});
}

void LocalPart::add_blocks(LocalArray& array, Words& local) {
  const auto& blocks = std::get<BlockList>(array.added->distribution);
  require_uniform_blocks(*array.added, blocks);
  if (blocks.spans.empty()) return;
  const std::vector<std::uint64_t> shape = spec_of("", blocks.spans.front()).shape;
  append_list(local, shape);
  array.spec = with_unknown_length(array.spec, DistributionKind::blocks, shape);
  // Sort by block number, so that consecutive blocks are adjacent in the file.
  std::vector<std::size_t> order(blocks.spans.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t block) { return blocks.numbers[block]; });
  boxes.reserve(boxes.size() + order.size());
  for (const std::size_t block : order) {
    local.push_back(blocks.numbers[block]);
    add_box(array, {memory_of(blocks.spans[block])});
  }
}

void LocalPart::take_places(WordReader& words) {
  for (LocalBox& box : boxes) {
    box.stored.offset = words.next();
    if (const ChecksumTable table{words.next(), words.next(), words.next() != 0};
        table.block_bytes > 0)
      box.stored.checksums = table;
    const std::uint64_t row = words.next();
    if (distribution_kind(*box.array->added) < DistributionKind::concatenated) continue;
    const std::size_t axis = max_rank - box.array->spec.shape.size();
    box.view.start[axis] = box.stored.box.start[axis] = row;
  }
}

}  // namespace sluice::detail
