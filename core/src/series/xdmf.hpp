#pragma once

#include <map>
#include <set>

#include "formats/file_layout.hpp"
#include "series/grid.hpp"

// The text of a series' index, in XDMF 2.
namespace sluice::detail {

struct XdmfStep {
  /// The name of its file, with no folder.
  std::string file;
  /// As they are stored.
  std::span<const PlannedArray> arrays;
  const SpaceAxes& axes;
  /// Of a layer of cells, on an axis that its array lacks.
  double thickness;
  /// The names of the arrays that hold positions of particles.
  const std::set<std::string>& points;
};

/// A `Grid` element for each mesh that a viewer can show.
[[nodiscard]] std::string xdmf_meshes(const XdmfStep& step);

struct IndexedStep {
  double time = 0;
  std::string meshes;
};
using XdmfSteps = std::map<std::uint64_t, IndexedStep>;
/// Of several steps with one time it takes the last, since VTK would show none of them.
[[nodiscard]] std::string xdmf_index(const XdmfSteps& steps);

struct ParsedIndex {
  XdmfSteps steps;
  /// Otherwise it has been cut off, or `xdmf_index` has not made it.
  bool is_whole = false;
};
[[nodiscard]] ParsedIndex parse_xdmf_index(const std::string& index);

}  // namespace sluice::detail
