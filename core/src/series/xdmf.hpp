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
  double time;
  /// As they are stored.
  std::span<const PlannedArray> arrays;
  const SpaceAxes& axes;
  /// The names of the arrays that hold positions of particles.
  const std::set<std::string>& points;
};

/// One `Grid` element. Empty if the step has nothing that a viewer can show.
[[nodiscard]] std::string xdmf_grid(const XdmfStep& step);

/// Such elements by their steps.
using XdmfSteps = std::map<std::uint64_t, std::string>;
[[nodiscard]] std::string xdmf_index(const XdmfSteps& steps);
/// Finds nothing in a text that `xdmf_index` has not made.
[[nodiscard]] XdmfSteps steps_in_xdmf(const std::string& index);

}  // namespace sluice::detail
