#include <fmt/core.h>

#include <algorithm>

#include "doctor/print/report.hpp"

namespace sluice::bench::doctor {
namespace {

std::string link_text(const PciNode& node) {
  const auto text = [](const std::optional<Link>& link) { return link ? link->text() : "unknown"; };
  if (!node.trained && !node.capable) return "link unknown";
  return fmt::format("{} of {}", text(node.trained), text(node.capable));
}

std::string label(const PciTree& tree, const PciNode& node) {
  if (node.role == Role::host_bridge) {
    return fmt::format("host bridge {}, NUMA node {}", node.address,
                       node.numa_node ? std::to_string(*node.numa_node) : "unknown");
  }
  std::string text = fmt::format("{} {}", node.address, name_of(node.role));
  if (node.role == Role::bridge)
    return fmt::format("{}, {}, ACS {}", text, link_text(node), name_of(node.acs));
  text += fmt::format(" {} ({}), {}", node.name, node.driver.empty() ? "no driver" : node.driver,
                      link_text(node));
  if (node.holds_target) text += ", holds the target";
  if (node.role != Role::gpu) return text;
  const std::vector<Connection> connections = tree.connections_to_drives(node);
  return connections.empty() ? text
                             : text + ", closest drive " + connections.front().drive->address;
}

bool has_later_sibling(const PciTree& tree, const PciNode& node) {
  return std::any_of(&node + 1, tree.nodes.data() + tree.nodes.size(),
                     [&](const PciNode& later) { return later.parent == node.parent; });
}

}  // namespace

std::vector<std::string> draw(const PciTree& tree) {
  std::vector<std::string> lines;
  for (const PciNode& node : tree.nodes) {
    std::string line = label(tree, node);
    for (const PciNode* above : tree.upwards(node)) {
      if (!above->parent) break;
      const bool goes_on = has_later_sibling(tree, *above);
      line.insert(0, above == &node ? (goes_on ? "|- " : "`- ") : (goes_on ? "|  " : "   "));
    }
    lines.push_back(line);
  }
  return lines;
}

}  // namespace sluice::bench::doctor
