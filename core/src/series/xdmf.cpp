#include "series/xdmf.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <sstream>

#include "formats/json.hpp"

namespace sluice::detail {
namespace {

constexpr std::string_view step_mark = "<!-- step ";
constexpr std::string_view end_mark = "<!-- end of the steps -->";

/// For an attribute's value or an element's text.
std::string escaped(const std::string& text) {
  (void)json_string(text);
  std::string result;
  for (const char letter : text) {
    switch (letter) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      case '"': result += "&quot;"; break;
      // XML has no way to write most control characters.
      default: result += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return result;
}

/// Nothing for a type that viewers lack. libhdf5 converts to the one that is named.
std::optional<std::string_view> number_type_of(ValueType type) {
  using enum ValueType;
  switch (type) {
    case int8: return R"(NumberType="Char" Precision="1")";
    case uint8: return R"(NumberType="UChar" Precision="1")";
    case int16:
    case uint16:
    case int32: return R"(NumberType="Int" Precision="4")";
    case uint32:
    case int64:
    case uint64: return R"(NumberType="Int" Precision="8")";
    case float16:
    case bfloat16:
    case float32: return R"(NumberType="Float" Precision="4")";
    case float64: return R"(NumberType="Float" Precision="8")";
    default: return std::nullopt;
  }
}

using Counts = std::vector<std::uint64_t>;

std::string data_item(const XdmfStep& step, const PlannedArray& array, const Counts& shape) {
  return fmt::format(R"(<DataItem Format="HDF" {} Dimensions="{}">{}:/{}</DataItem>)",
                     number_type_of(array.type).value_or(""), fmt::join(shape, " "),
                     escaped(step.file), escaped(array.name));
}

/// `shape` is that of the array's `places` first axes behind that of time, with a 1 for each axis
/// of space that it lacks. Any further axes count components.
std::string attribute(const XdmfStep& step, const PlannedArray& array, Counts shape,
                      std::size_t places, bool is_on_cells) {
  const auto components = std::span(array.shape).subspan(1 + places);
  const std::uint64_t count = product(padded(components, 1));
  if (!number_type_of(array.type) || array.box().count() == 0) return "";
  if (count > 1) shape.push_back(count);
  const char* kind = count == 1   ? "Scalar"
                     : count == 3 ? "Vector"
                     : count == 9 ? "Tensor"
                                  : "Matrix";
  std::string units;
  if (array.attributes.contains("units")) {
    units = fmt::format("    <Information Name=\"units\" Value=\"{}\"/>\n",
                        escaped(attribute_text(array.attributes.all().at("units"))));
  }
  return fmt::format(
      "  <Attribute Name=\"{}\" AttributeType=\"{}\" Center=\"{}\">\n    {}\n{}  </Attribute>\n",
      escaped(array.name), kind, is_on_cells ? "Cell" : "Node", data_item(step, array, shape),
      units);
}

struct Mesh {
  std::string name;
  std::string elements;
};

const PlannedArray& array_named(const XdmfStep& step, const std::string& name) {
  return *std::ranges::find(step.arrays, name, &PlannedArray::name);
}

/// It has three axes even if the arrays have fewer, since viewers put a 2-D mesh into the y-z
/// plane.
Mesh rectilinear_mesh(const XdmfStep& step, const SpaceAxes& axes) {
  Counts points;
  std::string geometry;
  std::vector<std::string> names;
  for (const std::string& axis : axes) {
    points.insert(points.begin(), axis.empty() ? 1 : array_named(step, axis).shape.front());
    geometry += fmt::format(
        "    {}\n",
        axis.empty()
            ? R"(<DataItem Format="XML" NumberType="Float" Precision="8" Dimensions="1">0</DataItem>)"
            : data_item(step, array_named(step, axis), {points.front()}));
    if (!axis.empty()) names.push_back(axis);
  }
  return {fmt::format("{}", fmt::join(names, ", ")),
          fmt::format("  <Topology TopologyType=\"3DRectMesh\" Dimensions=\"{}\"/>\n"
                      "  <Geometry GeometryType=\"VXVYVZ\">\n{}  </Geometry>\n",
                      fmt::join(points, " "), geometry)};
}

/// There is one for each set of axes that some array lies along.
void add_rectilinear_meshes(const XdmfStep& step, std::vector<Mesh>& meshes) {
  std::map<SpaceAxes, Mesh, std::greater<>> by_axes;
  for (const PlannedArray& array : step.arrays) {
    if (array.dimensions.front() != time_name) continue;
    SpaceAxes along;
    Counts shape;
    std::size_t places = 0;
    bool is_on_cells = false;
    for (std::size_t axis = along.size(); axis-- > 0;) {
      const std::string& name = step.axes[axis];
      const std::string next =
          1 + places < array.dimensions.size() ? array.dimensions[1 + places] : "";
      const bool has_axis =
          !name.empty() && (next == name || next == name + std::string(cell_suffix));
      shape.push_back(has_axis ? array.shape[++places] : 1);
      if (has_axis) along[axis] = name;
      is_on_cells |= has_axis && next != name;
    }
    const std::string text = places > 0 ? attribute(step, array, shape, places, is_on_cells) : "";
    if (text.empty()) continue;
    if (!by_axes.contains(along)) by_axes[along] = rectilinear_mesh(step, along);
    by_axes[along].elements += text;
  }
  for (auto& [axes, mesh] : by_axes) meshes.push_back(std::move(mesh));
}

void add_particle_meshes(const XdmfStep& step, std::vector<Mesh>& meshes) {
  for (const std::string& name : step.points) {
    const PlannedArray& positions = array_named(step, name);
    const std::uint64_t count = positions.shape[1];
    if (count == 0) continue;
    Mesh& mesh = meshes.emplace_back(
        Mesh{name, fmt::format("  <Topology TopologyType=\"Polyvertex\" NumberOfElements=\"{}\" "
                               "NodesPerElement=\"1\"/>\n"
                               "  <Geometry GeometryType=\"{}\">\n    {}\n  </Geometry>\n",
                               count, positions.shape[2] == 2 ? "XY" : "XYZ",
                               data_item(step, positions, {count, positions.shape[2]}))});
    for (const PlannedArray& array : step.arrays) {
      if (array.name != name && array.dimensions.size() > 1 &&
          array.dimensions[1] == positions.dimensions[1])
        mesh.elements += attribute(step, array, {count}, 1, false);
    }
  }
}

}  // namespace

std::string xdmf_grid(const XdmfStep& step) {
  std::vector<Mesh> meshes;
  add_rectilinear_meshes(step, meshes);
  add_particle_meshes(step, meshes);
  const std::string time = fmt::format("  <Time Value=\"{}\"/>\n", step.time);
  // With particles there is always a collection, so that a step with none has the same form.
  const bool is_collection = meshes.size() > 1 || !step.points.empty();
  std::string text;
  for (const auto& [name, elements] : meshes) {
    text += fmt::format("<Grid Name=\"{}\" GridType=\"Uniform\">\n{}{}</Grid>\n", escaped(name),
                        is_collection ? "" : time, elements);
  }
  if (!is_collection) return text;
  return fmt::format(
      "<Grid Name=\"all\" GridType=\"Collection\" CollectionType=\"Spatial\">\n{}{}</Grid>\n", time,
      text);
}

std::string xdmf_index(const XdmfSteps& steps) {
  std::string text =
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<Xdmf Version=\"2.0\">\n<Domain>\n"
      "<Grid Name=\"series\" GridType=\"Collection\" CollectionType=\"Temporal\">\n";
  for (const auto& [step, grid] : steps) text += fmt::format("{}{} -->\n{}", step_mark, step, grid);
  return fmt::format("{}{}\n</Grid>\n</Domain>\n</Xdmf>\n", text, end_mark);
}

XdmfSteps steps_in_xdmf(const std::string& index) {
  XdmfSteps steps;
  std::string* grid = nullptr;
  std::istringstream lines(index);
  for (std::string line; std::getline(lines, line);) {
    // An editor may have indented it.
    const std::string_view text =
        std::string_view(line).substr(std::min(line.find('<'), line.size()));
    if (text.starts_with(end_mark)) return steps;
    if (std::uint64_t step = 0; text.starts_with(step_mark)) {
      std::from_chars(text.begin() + step_mark.size(), text.end(), step);
      grid = &steps[step];
    } else if (grid != nullptr) {
      *grid += line + '\n';
    }
  }
  return {};
}

}  // namespace sluice::detail
