#include "series/grid.hpp"

#include <cctype>
#include <cmath>

#include "arrays/view_matching.hpp"
#include "writers/added_views.hpp"
#include "writers/local_part.hpp"

namespace sluice::detail {
namespace {

const std::vector<std::string> usual_axes{"x", "y", "z"};

bool may_be_on_grid(const NamedSpan& array) {
  return !array.is_constant && distribution_kind(array) <= DistributionKind::placed;
}

std::vector<std::uint64_t> whole_shape_of(const NamedSpan& array) {
  if (const auto* placement = std::get_if<Placement>(&array.distribution)) {
    const ArraySpec whole{array.name, array.memory.type(), placement->shape};
    (void)place_view(array.memory, whole, placement->start);
    return placement->shape;
  }
  return spec_of("", array.memory).shape;
}

/// Names the axes of an array that has no names: the first ones after `leading`, and the rest after
/// the array.
void name_dimensions(NamedSpan& array, const std::vector<std::string>& leading) {
  std::vector<std::string>& names = array.settings->dimensions;
  if (!names.empty() || !may_be_on_grid(array)) return;
  for (std::size_t axis = 0; axis < *array.settings->rank; ++axis)
    names.push_back(axis < leading.size() ? leading[axis] : fmt::format("{}_{}", array.name, axis));
}

template <class List>
List permuted(const List& list, std::span<const std::size_t> order) {
  List result = list;
  for (std::size_t axis = 0; axis < order.size(); ++axis) result[axis] = list[order[axis]];
  return result;
}

/// Makes axis `order[n]` the new axis `n`. No values move.
void permute_axes(NamedSpan& array, std::span<const std::size_t> order) {
  const StridedLayout& old = array.memory.layout();
  StridedLayout layout{old.element_bytes};
  for (const std::size_t axis : order)
    layout.add_axis(old.extents[max_rank - old.rank + axis],
                    old.strides[max_rank - old.rank + axis]);
  array.memory = {layout, array.memory.type(), array.memory.data(), array.memory.space()};
  array.settings->dimensions = permuted(array.settings->dimensions, order);
  if (auto* placement = std::get_if<Placement>(&array.distribution))
    *placement = {permuted(placement->shape, order), permuted(placement->start, order)};
}

std::span<const double> positions_of(const NamedSpan& coordinate) {
  return {static_cast<const double*>(coordinate.memory.data()), coordinate.memory.shape().front()};
}

}  // namespace

NamedSpan coordinate_array(const std::string& name, std::vector<double> positions) {
  const auto kept = std::make_shared<const std::vector<double>>(std::move(positions));
  NamedSpan array{name, {kept->data(), Space::host, {kept->size()}}, kept};
  array.is_constant = true;
  adopt(array, Format::hdf5).dimensions({name});
  return array;
}

Grid::Grid(std::span<const NamedSpan> coordinates, std::span<const NamedSpan* const> arrays) {
  std::vector<std::string> given;
  for (const NamedSpan& coordinate : coordinates) {
    given.push_back(coordinate.name);
    stored.emplace(coordinate.name, coordinate);
  }
  std::vector<std::string> candidates = given;
  given.resize(std::min(given.size(), usual_axes.size()));
  for (const NamedSpan* added : arrays) {
    NamedSpan& array = stored.emplace(added->name, *added).first->second;
    array.settings = std::make_shared<ArraySettings>(*added->settings);
    name_dimensions(array, given.empty() ? usual_axes : given);
    const std::vector<std::string>& names = array.settings->dimensions;
    for (const std::string& name : names) {
      const bool is_taken = name == time_name || name.ends_with(cell_suffix);
      if (is_taken || std::ranges::count(names, name) > 1) {
        fail(ErrorKind::invalid_argument, "{} cannot have the dimension {}{}",
             in_quotes(array.name), in_quotes(name),
             is_taken ? ", which the series would add itself" : " twice");
      }
      if (may_be_on_grid(array) &&
          std::ranges::count(usual_axes, name) > std::ranges::count(candidates, name))
        candidates.push_back(name);
    }
  }
  choose_axes(std::move(candidates));
  add_missing_coordinates();
  for (const NamedSpan* added : arrays) put_on_grid(stored.at(added->name));
}

double Grid::smallest_spacing() const {
  std::optional<double> smallest;
  for (const std::string& axis : axes) {
    if (axis.empty()) continue;
    const std::span positions = positions_of(stored.at(axis));
    if (positions.size() < 2) continue;
    const double spacing =
        std::abs(positions.back() - positions.front()) / static_cast<double>(positions.size() - 1);
    if (std::isnormal(spacing)) smallest = std::min(smallest.value_or(spacing), spacing);
  }
  return smallest.value_or(1);
}

void Grid::choose_axes(std::vector<std::string> candidates) {
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    const auto has_its_letter = [&](const std::string& name) {
      return std::tolower(static_cast<unsigned char>(name.front())) == usual_axes[axis].front();
    };
    auto chosen = std::ranges::find(candidates, usual_axes[axis]);
    if (chosen == candidates.end() && std::ranges::count_if(candidates, has_its_letter) == 1)
      chosen = std::ranges::find_if(candidates, has_its_letter);
    if (chosen == candidates.end()) continue;
    axes[axis] = *chosen;
    candidates.erase(chosen);
  }
  auto next = candidates.begin();
  for (std::string& axis : axes) {
    if (axis.empty() && next != candidates.end()) axis = *next++;
  }
}

void Grid::add_own(NamedSpan coordinate) {
  const auto [entry, is_new] = stored.emplace(coordinate.name, coordinate);
  if (is_new || entry->second.is_constant) return;
  fail(ErrorKind::invalid_argument,
       "{} is the name of a dimension; give its positions to coordinate(), or name the array "
       "otherwise",
       in_quotes(coordinate.name));
}

// An axis without positions gets the coordinates 0, 1, 2 and so on.
void Grid::add_missing_coordinates() {
  for (const std::string& axis : axes) {
    if (axis.empty() || (stored.contains(axis) && stored.at(axis).is_constant)) continue;
    std::vector<double> indices;
    for (const auto& [name, array] : stored) {
      const std::vector<std::string>& names = array.settings->dimensions;
      const auto place = std::ranges::find(names, axis);
      if (place == names.end() || !may_be_on_grid(array)) continue;
      indices.resize(std::max(indices.size(), whole_shape_of(array)[place - names.begin()]));
    }
    std::iota(indices.begin(), indices.end(), 0.0);
    add_own(coordinate_array(axis, std::move(indices)));
  }
}

void Grid::add_cell_coordinate(const std::string& axis) {
  const std::string name = axis + std::string(cell_suffix);
  if (stored.contains(name) && stored.at(name).is_constant) return;
  const NamedSpan& points = stored.at(axis);
  const std::span positions = positions_of(points);
  std::vector<double> centres;
  for (std::size_t cell = 0; cell + 1 < positions.size(); ++cell)
    centres.push_back(std::midpoint(positions[cell], positions[cell + 1]));
  NamedSpan cells = coordinate_array(name, std::move(centres));
  cells.settings->stages = points.settings->stages;
  cells.settings->attributes = points.settings->attributes;
  add_own(std::move(cells));
}

void Grid::put_on_grid(NamedSpan& array) {
  std::vector<std::string>& names = array.settings->dimensions;
  std::vector<std::size_t> order;
  std::vector<std::uint64_t> points;
  for (std::size_t number = axes.size(); number-- > 0;) {
    const std::string& axis = axes[number];
    const auto place = std::ranges::find(names, axis);
    if (place == names.end()) continue;
    if (!may_be_on_grid(array)) {
      fail(ErrorKind::invalid_argument, "{} lies along the coordinate {}, and so needs a Placement",
           in_quotes(array.name), in_quotes(axis));
    }
    order.push_back(static_cast<std::size_t>(place - names.begin()));
    points.push_back(positions_of(stored.at(axis)).size());
  }
  if (order.empty()) return;
  const std::vector<std::uint64_t> shape = whole_shape_of(array);
  const bool is_on_cells = shape[order.front()] + 1 == points.front();
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    if (shape[order[axis]] + (is_on_cells ? 1 : 0) == points[axis]) continue;
    // If this axis matches the points, blame the first axis, which suggested cells.
    const std::size_t odd = shape[order[axis]] == points[axis] ? 0 : axis;
    fail(ErrorKind::invalid_argument,
         "{} has {} values along {}, but that coordinate has {}; an array must be as long as its "
         "coordinates on every axis, or one shorter on every axis. If the series has "
         "particles, check that each of their arrays was added as concatenated",
         in_quotes(array.name), shape[order[odd]], in_quotes(names[order[odd]]), points[odd]);
  }
  for (const std::size_t axis : order) {
    if (!is_on_cells) break;
    add_cell_coordinate(names[axis]);
    names[axis] += cell_suffix;
  }
  for (std::size_t axis = 0; axis < names.size(); ++axis) {
    if (std::ranges::count(order, axis) == 0) order.push_back(axis);
  }
  permute_axes(array, order);
}

}  // namespace sluice::detail
