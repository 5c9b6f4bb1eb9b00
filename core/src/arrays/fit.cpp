#include "arrays/fit.hpp"

namespace sluice::detail {

ArrayHeading heading_of(std::string name, const TypedSpan& view) {
  const auto& extents = view.shape.extents;
  ArrayHeading heading{
      std::move(name), view.type, {extents.begin(), extents.begin() + view.shape.rank}};
  if (!heading.shape.empty()) heading.shape.back() *= facts_of(view.type).values_in_cell();
  return heading;
}

void require_type_and_rank(const ArrayHeading& array, const std::string& title, ValueType type,
                           std::size_t rank) {
  if (type != array.type) {
    fail(ErrorKind::invalid_argument, "{} is {}, but the View is {}", title,
         facts_of(array.type).name, facts_of(type).name);
  }
  if (rank != array.shape.size()) {
    fail(ErrorKind::invalid_argument, "{} has the shape {}, of rank {}, but the View has rank {}",
         title, shape_text(array.shape), array.shape.size(), rank);
  }
}

Index start_in(const ArrayHeading& array, const std::string& title, const TypedSpan& view,
               const std::optional<Indices>& start) {
  require_type_and_rank(array, title, view.type, view.shape.rank);
  const std::vector<std::uint64_t> shape = heading_of("", view).shape;
  if (!start) {
    if (shape == array.shape) return {};
    fail(ErrorKind::invalid_argument, "{} has the shape {}, but the View has {}", title,
         shape_text(array.shape), shape_text(shape));
  }
  bool is_inside = start->size() == shape.size();
  for (std::size_t axis = 0; is_inside && axis < shape.size(); ++axis) {
    const std::uint64_t whole = array.shape[axis];
    is_inside = (*start)[axis] <= whole && shape[axis] <= whole - (*start)[axis];
  }
  if (!is_inside) {
    fail(ErrorKind::invalid_argument, "{} has the shape {}, which holds no box of {} at {}", title,
         shape_text(array.shape), shape_text(shape), shape_text(*start));
  }
  Index cell = padded(*start, 0);
  const unsigned pair = facts_of(array.type).values_in_cell();
  if (cell.back() % pair != 0 || padded(array.shape, pair).back() % pair != 0)
    fail(ErrorKind::invalid_argument, "a box of {} must start at a whole byte", title);
  cell.back() /= pair;
  return cell;
}

}  // namespace sluice::detail
