#include "doctor/pci_tree.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <tuple>

namespace sluice::bench::doctor {
namespace {

Proximity proximity_of(const PciNode* shared, const PciNode& gpu, const PciNode& drive) {
  if (shared != nullptr)
    return shared->role == Role::bridge ? Proximity::one_switch : Proximity::one_host_bridge;
  if (!gpu.numa_node || !drive.numa_node) return Proximity::unknown;
  return gpu.numa_node == drive.numa_node ? Proximity::one_node : Proximity::other_node;
}

Connection connection_between(const PciTree& tree, const PciNode& gpu, const PciNode& drive) {
  auto nodes = tree.upwards(drive);
  auto above_gpu = tree.upwards(gpu);
  const PciNode* shared = nullptr;
  for (; nodes.back() == above_gpu.back(); nodes.pop_back(), above_gpu.pop_back())
    shared = nodes.back();
  if (shared != nullptr) nodes.push_back(shared);
  nodes.insert(nodes.end(), above_gpu.rbegin(), above_gpu.rend());
  std::erase_if(nodes, [](const PciNode* node) { return node->role != Role::bridge; });
  return {&drive, proximity_of(shared, gpu, drive), nodes};
}

}  // namespace

std::string Link::text() const { return fmt::format("{:g} GT/s x{}", speed, width); }

std::string_view name_of(Role role) {
  static constexpr std::array names{"host-bridge", "bridge", "drive", "gpu"};
  return names.at(static_cast<std::size_t>(role));
}

std::string_view name_of(Acs acs) {
  static constexpr std::array names{"unknown", "absent", "passes", "redirects"};
  return names.at(static_cast<std::size_t>(acs));
}

std::string_view Connection::text() const {
  static constexpr std::array words{"under the same switch", "under the same host bridge",
                                    "on the same NUMA node", "under another host bridge",
                                    "on another NUMA node"};
  return words.at(static_cast<std::size_t>(proximity));
}

std::vector<const PciNode*> PciTree::all(Role role) const {
  std::vector<const PciNode*> found;
  for (const PciNode& node : nodes) {
    if (node.role == role) found.push_back(&node);
  }
  return found;
}

std::vector<const PciNode*> PciTree::upwards(const PciNode& node) const {
  std::vector<const PciNode*> chain{&node};
  while (const auto parent = chain.back()->parent) chain.push_back(&nodes.at(*parent));
  return chain;
}

std::vector<Connection> PciTree::connections_to_drives(const PciNode& gpu) const {
  std::vector<Connection> connections;
  for (const PciNode* drive : all(Role::drive))
    connections.push_back(connection_between(*this, gpu, *drive));
  const auto rank = [](const Connection& connection) {
    return std::tuple(connection.proximity, connection.bridges.size(),
                      !connection.drive->holds_target, connection.drive);
  };
  std::sort(
      connections.begin(), connections.end(),
      [&](const Connection& left, const Connection& right) { return rank(left) < rank(right); });
  return connections;
}

}  // namespace sluice::bench::doctor
