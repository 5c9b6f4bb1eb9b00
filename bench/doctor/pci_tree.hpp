#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <sluice/space.hpp>

namespace sluice::bench::doctor {

struct Link {
  /// In GT/s.
  double speed = 0;
  unsigned width = 0;

  [[nodiscard]] std::string text() const;
};

enum class Role { host_bridge, bridge, drive, gpu };
/// What a bridge's Access Control Services (ACS) do with peer-to-peer traffic.
enum class Acs { unknown, absent, passes, redirects };

[[nodiscard]] std::string_view name_of(Role role);
[[nodiscard]] std::string_view name_of(Acs acs);

/// A device or bridge in the tree. A string or optional is empty if its value could not be read.
struct PciNode {
  Role role = Role::bridge;
  /// For a host bridge, its domain and bus.
  std::string address;
  /// The parent's index in `PciTree::nodes`.
  std::optional<std::size_t> parent;
  std::string name;
  std::string driver;
  std::optional<unsigned> numa_node;
  std::optional<Link> trained;
  std::optional<Link> capable;
  Acs acs = Acs::unknown;
  /// The type of its IOMMU domain as sysfs names it, or "off".
  std::string iommu;
  std::optional<std::uint64_t> largest_bar;
  /// The memory size in bytes, for a GPU that a runtime sees.
  std::optional<std::uint64_t> memory;
  /// The runtime that a GPU needs.
  Backend backend = Backend::host;
  bool is_nvme = false;
  bool holds_target = false;
};

/// What a drive and a GPU share, ordered from nearest to farthest.
enum class Proximity { one_switch, one_host_bridge, one_node, unknown, other_node };

/// How a drive and a GPU are connected.
struct Connection {
  const PciNode* drive = nullptr;
  Proximity proximity = Proximity::unknown;
  /// The bridges above each device, up to the first shared bridge, or else up to the root ports.
  std::vector<const PciNode*> bridges;

  [[nodiscard]] std::string_view text() const;
};

/// The drives and GPUs, with the bridges above them.
struct PciTree {
  /// In depth-first order.
  std::vector<PciNode> nodes;
  /// The number of PCI functions of any kind. If it is 0, the machine's PCI is hidden or absent.
  unsigned functions_seen = 0;
  /// The addresses of devices that hwloc does not show, although a runtime sees them or they hold
  /// the target.
  std::vector<std::string> unplaced;
  bool is_virtual_machine = false;
  /// True if the tree was loaded from a file, and so says nothing about this machine.
  bool is_recorded = false;
  /// Why hwloc returned no tree.
  std::string failure;

  [[nodiscard]] std::vector<const PciNode*> all(Role role) const;
  /// `node`, then each bridge above it, and last its host bridge.
  [[nodiscard]] std::vector<const PciNode*> upwards(const PciNode& node) const;
  /// The connection from `gpu` to each drive, closest first.
  [[nodiscard]] std::vector<Connection> connections_to_drives(const PciNode& gpu) const;
};

}  // namespace sluice::bench::doctor
