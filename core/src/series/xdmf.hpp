#pragma once

#include <map>
#include <set>

#include "formats/file_layout.hpp"
#include "series/grid.hpp"

// The text of a series' index, in XDMF 2.
namespace sluice::detail {

struct XdmfStep {
  /// The name of the step's file, without its folder.
  std::string file;
  /// The arrays in their stored form.
  std::span<const PlannedArray> arrays;
  const SpaceAxes& axes;
  /// The thickness of a layer of cells along an axis that the array lacks.
  double thickness;
  /// The names of the arrays that hold positions of particles.
  const std::set<std::string>& points;
};

/// The XML text of one `Grid` element per mesh that a viewer can show.
[[nodiscard]] std::string xdmf_meshes(const XdmfStep& step);

struct IndexedStep {
  double time = 0;
  std::string meshes;
};
using XdmfSteps = std::map<std::uint64_t, IndexedStep>;
/// The text of the index. If several steps have the same time, only the last is listed, since VTK
/// would otherwise show none of them.
[[nodiscard]] std::string xdmf_index(const XdmfSteps& steps);

struct ParsedIndex {
  XdmfSteps steps;
  /// False if the index is truncated, or was not written by `xdmf_index`.
  bool is_intact = false;
};
[[nodiscard]] ParsedIndex parse_xdmf_index(const std::string& index);

}  // namespace sluice::detail
