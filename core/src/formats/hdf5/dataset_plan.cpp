#include "formats/hdf5/dataset_plan.hpp"

#include "formats/hdf5/sluice_metadata.hpp"

namespace sluice::detail::hdf5 {
namespace {

/// The largest chunk shape that cuts the uncompressed boxes only along the outer axis. Such a box
/// has the same bytes in the file as it would have without chunks.
std::optional<Index> chunk_for_plain_boxes(const PlannedArray& array) {
  constexpr std::uint64_t largest_chunk = 2048 * mib;
  constexpr std::uint64_t smallest_cut_chunk = 64 * kib;
  const unsigned outer = array.outer_axis();
  const Index whole = array.box().extents;
  Index chunk = array.boxes.front().box.extents;
  std::uint64_t rows = 0;
  for (const StoredBox& stored : array.boxes) {
    chunk[outer] = stored.box.extents[outer];
    if (chunk != stored.box.extents) return std::nullopt;
    rows = std::gcd(rows, stored.box.start[outer]);
  }
  chunk[outer] = 1;
  const std::uint64_t row_bytes = product(chunk) * array.element_bytes();
  chunk[outer] = largest_divisor(rows > 0 ? rows : whole[outer], largest_chunk / row_bytes);
  const std::uint64_t bytes = chunk[outer] * row_bytes;
  const std::uint64_t count = chunks_intersecting(array.box(), chunk).count();
  const std::uint64_t padding = count * bytes - product(whole) * array.element_bytes();
  const bool is_finely_cut = count > array.boxes.size() &&
                             (bytes < smallest_cut_chunk ||
                              count > std::max<std::uint64_t>(16 * array.boxes.size(), 1 << 16));
  if (bytes > largest_chunk || is_finely_cut || padding > count * bytes / 16 + mib)
    return std::nullopt;
  return chunk;
}

bool is_whole_chunks(const StoredBox& stored, const Index& chunk, const Index& whole) {
  for (unsigned axis = 0; axis < max_rank; ++axis) {
    const std::uint64_t end = stored.box.end(axis);
    if (chunk[axis] > whole[axis] || stored.box.start[axis] % chunk[axis] != 0 ||
        (end % chunk[axis] != 0 && end != whole[axis]))
      return false;
  }
  return stored.chunk_extents.value_or(chunk) == chunk;
}

std::optional<PlannedDataset> own_dataset(const PlannedArray& array) {
  const StoredBox& first = array.boxes.front();
  PlannedDataset own{0, array.shape.size(), array.box().extents, first.chunk_extents};
  if (!own.chunk && array.boxes.size() == 1) {
    own.members = {{0}};
    return own;
  }
  if (!own.chunk && !(own.chunk = chunk_for_plain_boxes(array))) return std::nullopt;
  for (const StoredBox& stored : array.boxes) {
    if (!is_whole_chunks(stored, *own.chunk, own.extents)) return std::nullopt;
    own.members.push_back({own.members.size(), stored.box.start});
  }
  return own;
}

/// Uncompressed boxes follow each other in a one-dimensional source. Compressed boxes are stacked
/// along their outer axis, with one source per combination of row shape and chunk shape.
void plan_sources(PlannedArray& array, const Writers& writers, std::uint64_t& named) {
  const unsigned outer = array.outer_axis();
  std::map<std::tuple<unsigned, Index, std::optional<Index>>, unsigned> numbers;
  for (std::size_t number = 0; number < array.boxes.size(); ++number) {
    StoredBox& stored = array.boxes[number];
    const auto& chunk = stored.chunk_extents;
    const unsigned axis = chunk ? outer : max_rank - 1;
    Index extents = chunk ? stored.box.extents : all_ones;
    extents[axis] = 0;
    const unsigned file = writers.file_of(stored.writer);
    const auto [entry, is_new] = numbers.try_emplace({file, extents, chunk}, array.datasets.size());
    if (is_new) {
      array.datasets.push_back({file, chunk ? array.shape.size() : 1, extents, chunk});
      array.datasets.back().name = fmt::format("{}{}", values_prefix, named++);
    }
    PlannedDataset& source = array.datasets[stored.source = entry->second];
    source.members.push_back({number});
    if (chunk) source.members.back().origin[axis] = source.extents[axis];
    const bool follows_own =
        source.members.size() > 1 && array.boxes[number - 1].writer == stored.writer;
    // The padding of uncompressed boxes depends on the source's eventual offset, so reserve the
    // maximum.
    source.extents[axis] +=
        chunk ? round_up(stored.box.extents[axis], (*chunk)[axis])
              : stored.box.count() +
                    (follows_own ? 0 : writers.alignment_for(stored.size) / array.element_bytes());
  }
}

}  // namespace

void plan_datasets(PlannedArray& array, const Writers& writers, std::uint64_t& named) {
  array.datasets.clear();
  const bool is_in_main_file = writers.data_files.empty() || array.box().count() == 0;
  if (auto own = is_in_main_file ? own_dataset(array) : std::nullopt)
    return array.datasets.push_back(std::move(*own));
  plan_sources(array, writers, named);
}

std::vector<std::pair<IndexBox, Index>> mappings_of(const PlannedArray& array,
                                                    const PlannedDataset& source) {
  const unsigned outer = array.outer_axis();
  std::vector<std::pair<IndexBox, Index>> mappings;
  for (const auto& [number, origin] : source.members) {
    const IndexBox& box = array.boxes[number].box;
    if (!mappings.empty()) {
      auto [next, next_origin] = mappings.back();
      source.chunk ? next_origin[outer] += next.extents[outer] : next_origin.back() += next.count();
      next.start[outer] += std::exchange(next.extents[outer], box.extents[outer]);
      if (next == box && next_origin == origin) {
        mappings.back().first.extents[outer] += box.extents[outer];
        continue;
      }
    }
    mappings.emplace_back(box, origin);
  }
  return mappings;
}

void place_in_source(PlannedArray& array, PlannedDataset& source, const Writers& writers,
                     std::uint64_t offset) {
  std::uint64_t end = offset;
  std::optional<unsigned> last_writer;
  for (auto& [number, origin] : source.members) {
    StoredBox& stored = array.boxes[number];
    if (std::exchange(last_writer, stored.writer) != stored.writer)
      end = round_up(end, writers.alignment_for(stored.size));
    stored.offset = std::exchange(end, end + stored.size);
    origin.back() = (stored.offset - offset) / array.element_bytes();
  }
}

}  // namespace sluice::detail::hdf5
