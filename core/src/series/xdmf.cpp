#include "series/xdmf.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <sstream>

#include "formats/json.hpp"

namespace sluice::detail {
namespace {

constexpr std::string_view step_mark = "<!-- step ";
constexpr std::string_view time_start = "<Time Value=\"";
constexpr std::string_view mesh_start = "<Grid GridType=\"Uniform\"";
constexpr std::string_view collection_start =
    R"(<Grid GridType="Collection" CollectionType="Spatial" Name="all">)";
constexpr std::string_view collection_end = "</Grid><!-- all -->";
constexpr std::string_view end_mark = "<!-- end of the steps -->";

/// Escapes text for an XML attribute value or element.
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
  for (const std::string_view lacking : {"\uFFFE", "\uFFFF"}) {
    for (std::size_t at = 0; (at = result.find(lacking, at)) != std::string::npos;)
      result.erase(at, lacking.size());
  }
  return result;
}

/// The XDMF number type, or nullopt for a type that viewers lack. libhdf5 converts the values to
/// the named type.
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
  // VTK trims non-ASCII characters from both ends of the text, so guard the ends with "./" and
  // "/.".
  const auto is_ascii = [](unsigned char letter) { return letter < 0x80; };
  return fmt::format(R"(<DataItem Format="HDF" {} Dimensions="{}">{}{}:/{}{}</DataItem>)",
                     number_type_of(array.type).value_or(""), fmt::join(shape, " "),
                     is_ascii(step.file.front()) ? "" : "./", escaped(step.file),
                     escaped(array.name), is_ascii(array.name.back()) ? "" : "/.");
}

/// An XDMF `Attribute` element. `shape` holds the extents of the array's first `places` axes after
/// time, with a 1 for each spatial axis that the array lacks. Any further axes are components.
std::string attribute(const XdmfStep& step, const PlannedArray& array, Counts shape,
                      std::size_t places, bool is_on_cells) {
  const auto components = std::span(array.shape).subspan(1 + places);
  const std::uint64_t count = product(padded(components, 1));
  if (!number_type_of(array.type) || array.box().count() == 0) return "";
  if (count > 1) shape.push_back(count);
  // VTK accepts any number of components for a "Vector", but misreads a "Matrix".
  const char* kind = count == 1 ? "Scalar" : count == 9 ? "Tensor" : "Vector";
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

/// The mesh has three axes even if the arrays have fewer, since viewers put a 2-D mesh into the y-z
/// plane. VTK reads cell values only if the mesh has a thickness along every axis, which `is_thick`
/// provides.
Mesh rectilinear_mesh(const XdmfStep& step, const SpaceAxes& axes, bool is_thick) {
  Counts points;
  std::string geometry;
  std::vector<std::string> names;
  const double half = step.thickness / 2;
  const std::string lacking = fmt::format(
      R"(<DataItem Format="XML" NumberType="Float" Precision="8" Dimensions="{}">{}</DataItem>)",
      is_thick ? 2 : 1, is_thick ? fmt::format("{} {}", -half, half) : "0");
  for (const std::string& axis : axes) {
    const PlannedArray* positions = axis.empty() ? nullptr : &array_named(step, axis);
    points.insert(points.begin(), positions ? positions->shape.front() : is_thick ? 2 : 1);
    geometry += fmt::format("    {}\n",
                            positions ? data_item(step, *positions, {points.front()}) : lacking);
    if (positions) names.push_back(is_thick ? axis + std::string(cell_suffix) : axis);
  }
  return {fmt::format("{}", fmt::join(names, ", ")),
          fmt::format("  <Topology TopologyType=\"3DRectMesh\" Dimensions=\"{}\"/>\n"
                      "  <Geometry GeometryType=\"VXVYVZ\">\n{}  </Geometry>\n",
                      fmt::join(points, " "), geometry)};
}

/// Adds one mesh for each set of axes that some array is defined on.
void add_rectilinear_meshes(const XdmfStep& step, std::vector<Mesh>& meshes) {
  std::map<std::pair<SpaceAxes, bool>, Mesh, std::greater<>> by_axes;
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
    const std::pair key(along, is_on_cells && places < along.size());
    if (!by_axes.contains(key)) by_axes[key] = rectilinear_mesh(step, along, key.second);
    by_axes[key].elements += text;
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

bool is_one_grid(const std::string& meshes) {
  return meshes.rfind(mesh_start) == 0 && meshes.find("\"Polyvertex\" N") == std::string::npos;
}

}  // namespace

std::string xdmf_meshes(const XdmfStep& step) {
  std::vector<Mesh> meshes;
  add_rectilinear_meshes(step, meshes);
  add_particle_meshes(step, meshes);
  std::string text;
  for (const auto& [name, elements] : meshes)
    text += fmt::format("{} Name=\"{}\">\n{}</Grid>\n", mesh_start, escaped(name), elements);
  return text;
}

std::string xdmf_index(const XdmfSteps& steps) {
  std::map<double, std::uint64_t> last_at;
  for (const auto& [number, step] : steps) last_at[step.time] = number;
  // VTK shows only the steps that have the same structure as the first.
  const bool are_grids =
      std::ranges::all_of(steps, [](const auto& one) { return is_one_grid(one.second.meshes); });
  std::string text =
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<Xdmf Version=\"2.0\">\n<Domain>\n"
      "<Grid Name=\"series\" GridType=\"Collection\" CollectionType=\"Temporal\">\n";
  for (const auto& [number, step] : steps) {
    if (last_at[step.time] != number) continue;
    const std::string time = fmt::format("  {}{}\"/>\n", time_start, step.time);
    text += fmt::format("{}{} -->\n", step_mark, number);
    const std::string_view meshes = step.meshes;
    const std::size_t inside = meshes.find('\n') + 1;
    text += are_grids ? fmt::format("{}{}{}", meshes.substr(0, inside), time, meshes.substr(inside))
                      : fmt::format("{}\n{}{}{}\n", collection_start, time, meshes, collection_end);
  }
  return fmt::format("{}{}\n</Grid>\n</Domain>\n</Xdmf>\n", text, end_mark);
}

ParsedIndex parse_xdmf_index(const std::string& index) {
  XdmfSteps steps;
  std::optional<std::uint64_t> open;
  std::istringstream lines(index);
  for (std::string line; std::getline(lines, line);) {
    // Skip indentation, which an editor may have added.
    const std::string_view text =
        std::string_view(line).substr(std::min(line.find('<'), line.size()));
    if (text.starts_with(end_mark)) return {std::move(steps), true};
    if (text.starts_with(step_mark)) {
      std::from_chars(text.begin() + step_mark.size(), text.end(), open.emplace());
    } else if (!open || text.starts_with(collection_start) || text.starts_with(collection_end)) {
      continue;
    } else if (text.starts_with(time_start)) {
      std::from_chars(text.begin() + time_start.size(), text.end(), steps[*open].time);
    } else {
      steps[*open].meshes += std::string(text.starts_with(mesh_start) ? text : line) + '\n';
    }
  }
  if (open) steps.erase(*open);
  return {std::move(steps), false};
}

}  // namespace sluice::detail
