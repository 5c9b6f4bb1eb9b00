#include "arrays/box_plan.hpp"

namespace sluice::detail {

BoxPlan::BoxPlan(const ArraySpec& array, const StoredBox& stored, const PlacedView& view,
                 const std::optional<kernels::Conversion>& conversion)
    : array(&array),
      stored(stored),
      extents(stored.box.extents),
      wanted(view.box().within(stored.box)),
      memory(view.memory.part(wanted.relative_to(view.start))),
      conversion(conversion) {
  wanted = wanted.relative_to(stored.box.start);
  if (array.is_column_major) {
    for (Index* index :
         {&extents, &wanted.start, &wanted.extents, &memory.layout.extents, &memory.layout.strides})
      *index = reversed(*index);
  }
  if (stored.checksums) blocks.emplace(extents, element_bytes(), stored.checksums->block_bytes);
}

IndexBox BoxPlan::hull_of(const Index& unit) const {
  IndexBox hull = wanted.from_multiple_of(unit);
  for (unsigned axis = 0; axis < max_rank; ++axis)
    hull.extents[axis] = round_up(hull.extents[axis], unit[axis]);
  return hull.within({{}, extents});
}

void BoxPlan::locate_chunks() {
  // The CPU gathers smaller chunks itself in less time than it needs to describe their copies to a
  // GPU.
  constexpr std::size_t smallest_worth_a_copy = 4 * kib;
  const ChunkGrid& grid = *stored.grid;
  const std::size_t bytes = grid.chunk_bytes();
  table = grid.locate(wanted);
  bool are_plain = !grid.has_filters && bytes >= smallest_worth_a_copy;
  // The inflate kernel relies on checksums to detect damage, so it requires `blocks`.
  bool are_indexed =
      blocks && bytes <= mib && IndexBox{{}, grid.extents}.run_in(extents) == grid.extents;
  for (const StoredChunk& chunk : table->all) {
    are_plain &= chunk.size == bytes;
    are_indexed &= chunk.index_bytes > 0;
    largest_chunk = std::max(largest_chunk, std::size_t{chunk.size} + chunk.index_bytes);
  }
  form = are_plain     ? StorageForm::plain_chunks
         : are_indexed ? StorageForm::indexed_chunks
                       : StorageForm::other_chunks;
}

void BoxPlan::prepare_new_chunks() {
  form = StorageForm::new_chunks;
  is_always_copied = true;
  new_table = std::make_unique<ChunkTable>(wanted, *stored.chunk_extents);
}

bool BoxPlan::needs_no_stage() const {
  return !blocks && !conversion && form == StorageForm::contiguous &&
         is_in_row_order(memory.layout) && wanted.run_in(extents) == wanted.extents;
}

Index BoxPlan::grain() const {
  if (is_decoded()) return source->decoder->chunk;
  if (has_chunks()) return *stored.chunk_extents;
  if (blocks) return blocks->extents;
  // Reading a few unwanted bytes costs less than one system call per short run.
  constexpr std::size_t shortest_run_worth_a_call = 4 * kib;
  Index rows = Blocks(extents, element_bytes(), shortest_run_worth_a_call).extents;
  for (unsigned axis = 0; axis < max_rank; ++axis) {
    if (rows[axis] < extents[axis]) rows[axis] = 1;
  }
  return rows;
}

void BoxPlan::for_each_block_runs(
    const IndexBox& box, const StridedLayout& layout,
    const std::function<void(kernels::BlockRuns, std::uint64_t)>& visit) const {
  kernels::BlockRuns all{};
  all.block_bytes = product(blocks->extents) * element_bytes();
  all.runs = 1;
  // A run goes along the innermost axis that has several blocks.
  Index step = all_ones;
  unsigned axis = max_rank;
  do {
    --axis;
    step[axis] = box.extents[axis];
  } while (axis > 0 && blocks->along[axis] == 1);
  all.run_bytes = product(step) * element_bytes();
  const Index number_strides = row_major(blocks->along, 1);
  while (axis-- > 0) {
    if (box.extents[axis] == 1) continue;
    if (all.runs == 1) {
      all.run_stride = layout.strides[axis];
      all.number_stride = number_strides[axis];
    } else if (layout.strides[axis] != all.runs * all.run_stride ||
               number_strides[axis] != all.runs * all.number_stride) {
      break;
    }
    all.runs *= step[axis] = box.extents[axis];
  }
  box.for_each(step, [&](const Index& start) {
    all.first_number = blocks->number_at(start);
    visit(all, offset_by(layout.strides, IndexBox{start}.relative_to(box.start).start));
  });
}

std::string BoxPlan::title() const {
  return source != nullptr ? source->title() : in_quotes(array->name);
}

Index BoxPlan::index_in_array(Index index) const {
  if (array->is_column_major) index = reversed(index);
  for (unsigned axis = 0; axis < max_rank; ++axis) index[axis] += stored.box.start[axis];
  index.back() *= type_info_of(array->type).values_per_element();
  return index;
}

std::string BoxPlan::index_text(const Index& index) const {
  const Index whole = index_in_array(index);
  return shape_text(std::span(whole).last(array->shape.size()));
}

}  // namespace sluice::detail
