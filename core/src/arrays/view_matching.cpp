#include "arrays/view_matching.hpp"

#include "plan/transfer.hpp"

namespace sluice::detail {
namespace {

using Counts = std::vector<std::uint64_t>;
/// Builds an array's title only if an error message needs it, since a load may have thousands of
/// arrays.
using Title = std::function<std::string()>;

void require_rank(const Counts& shape, const Title& title, std::size_t rank) {
  if (rank == shape.size()) return;
  fail(ErrorKind::invalid_argument, "{} has the shape {}, of rank {}, but the View has rank {}",
       title(), shape_text(shape), shape.size(), rank);
}

/// The element index at which the View starts in an array of the shape `whole`.
Index start_in(const Counts& whole, const Title& title, const ConstArraySpan& view,
               const std::optional<Indices>& start) {
  require_rank(whole, title, view.layout().rank);
  const Counts shape = spec_of("", view).shape;
  if (!start) {
    if (shape == whole) return {};
    fail(ErrorKind::invalid_argument, "{} has the shape {}, but the View has {}", title(),
         shape_text(whole), shape_text(shape));
  }
  bool is_inside = start->size() == shape.size();
  for (std::size_t axis = 0; is_inside && axis < shape.size(); ++axis)
    is_inside = (*start)[axis] <= whole[axis] && shape[axis] <= whole[axis] - (*start)[axis];
  if (!is_inside) {
    fail(ErrorKind::invalid_argument, "{} has the shape {}, which holds no box of {} at {}",
         title(), shape_text(whole), shape_text(shape), shape_text(*start));
  }
  Index element = padded(*start, 0);
  const unsigned pair = type_info_of(view.type()).values_per_element();
  if (element.back() % pair != 0 || padded(whole, pair).back() % pair != 0)
    fail(ErrorKind::invalid_argument, "a box of {} must start at a whole byte", title());
  element.back() /= pair;
  return element;
}

}  // namespace

ArraySpec spec_of(std::string name, const ConstArraySpan& view) {
  ArraySpec spec{std::move(name), view.type(), view.shape()};
  if (!spec.shape.empty()) spec.shape.back() *= type_info_of(view.type()).values_per_element();
  return spec;
}

StridedMemory memory_of(const ConstArraySpan& view) {
  const StridedLayout& layout = view.layout();
  const TypeInfo& facts = type_info_of(view.type());
  if (facts.element_bytes != layout.element_bytes) {
    fail(ErrorKind::invalid_argument, "a value of {} bytes cannot be stored as {}",
         layout.element_bytes, facts.name);
  }
  if (facts.values_per_element() > 1 && layout.rank == 0)
    fail(ErrorKind::invalid_argument, "a View of 4-bit values needs an axis for their pairs");
  const ConstSpan values(view.data(), view.bytes(), view.space());
  require_pointer(values);
  require_no_aliases(layout);
  return {writable(values), layout, view.space(), Device::owning(values)};
}

void require_type_and_rank(const StoredArray& source, ValueType type, std::size_t rank) {
  const ArrayDescription& array = *source.description();
  if (type != array.type && !source.is_converted()) {
    fail(ErrorKind::invalid_argument, "{} is {}, but the View is {}", array.title(),
         type_info_of(array.type).name, type_info_of(type).name);
  }
  require_rank(
      source.shape(), [&] { return array.title(); }, rank);
}

PlacedView place_view(const ConstArraySpan& view, const ArraySpec& array,
                      const std::optional<Indices>& start) {
  const Index first = start_in(
      array.shape, [&] { return in_quotes(array.name); }, view, start);
  return {memory_of(view), first};
}

PlacedView place_view(const ConstArraySpan& view, const StoredArray& source) {
  const ArrayDescription& array = *source.description();
  const Index first = start_in(
      source.shape(), [&] { return array.title(); }, view, source.start());
  PlacedView placed{memory_of(view), first};
  // Reinsert each fixed axis with extent 1. The axes before it shift left by one position.
  StridedLayout& layout = placed.memory.layout;
  const std::vector<std::pair<std::size_t, std::uint64_t>> last_first(source.fixed_axes().rbegin(),
                                                                      source.fixed_axes().rend());
  for (const auto& [axis, fixed_index] : last_first) {
    const std::size_t place = max_rank - array.shape.size() + axis;
    for (Index* index : {&layout.extents, &layout.strides, &placed.start})
      std::shift_left(index->begin(), index->begin() + place + 1, 1);
    layout.extents[place] = 1;
    placed.start[place] = fixed_index;
    ++layout.rank;
  }
  return placed;
}

}  // namespace sluice::detail
