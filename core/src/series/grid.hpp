#pragma once

#include <array>
#include <map>
#include <optional>

#include <sluice/added_array.hpp>

namespace sluice::detail {

inline constexpr const char* time_name = "time";
/// The suffix of the dimension that counts the mesh cells between a coordinate's points.
inline constexpr std::string_view cell_suffix = "_cell";

/// The coordinates that a viewer uses as x, y and z. Any of them may be empty.
using SpaceAxes = std::array<std::string, 3>;

/// A coordinate array that owns its copy of `positions`.
[[nodiscard]] NamedSpan coordinate_array(const std::string& name, std::vector<double> positions);

/// The arrays of one step in their stored form, except for the time axis. Arrays on the grid have
/// their axes in the order z, y, x, followed by any others.
class Grid {
 public:
  /// `coordinates` are in the order in which they were first given. Throws unless each array is
  /// defined on their points or on their cells.
  Grid(std::span<const NamedSpan> coordinates, std::span<const NamedSpan* const> arrays);

  /// The smallest mean point spacing of any axis, or 1 if no axis has one.
  [[nodiscard]] double smallest_spacing() const;

  /// All arrays and the coordinates that they need, by name. Concatenated rows and blocks have no
  /// dimensions yet, unless the program has named them.
  std::map<std::string, NamedSpan> stored;
  SpaceAxes axes;

 private:
  void choose_axes(std::vector<std::string> candidates);
  void add_missing_coordinates();
  void put_on_grid(NamedSpan& array);
  void add_cell_coordinate(const std::string& axis);
  void add_own(NamedSpan coordinate);
};

}  // namespace sluice::detail
