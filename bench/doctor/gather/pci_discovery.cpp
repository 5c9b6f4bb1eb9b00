// Facts that hwloc lacks are attached to its objects as "sluice.*" info pairs, and the tree is
// built from those objects alone. So hwloc's XML is a complete recording, which HWLOC_XMLFILE can
// replay.

#include <hwloc.h>
#include <linux/pci_regs.h>

#include <algorithm>
#include <fstream>
#include <memory>

#include <sluice/transfer.hpp>

#include "base/fail.hpp"
#include "doctor/gather/probes.hpp"
#include "harness/publish.hpp"

namespace sluice::bench::doctor {
namespace {

using HwlocTopology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

HwlocTopology load_with_pci() {
  hwloc_topology_t fresh = nullptr;
  if (hwloc_topology_init(&fresh) != 0) detail::fail_system(ErrorKind::io, errno, "hwloc fails");
  HwlocTopology topology(fresh, hwloc_topology_destroy);
  hwloc_topology_set_all_types_filter(fresh, HWLOC_TYPE_FILTER_KEEP_NONE);
  // No OS devices: for those, hwloc's plugins would start GPU runtimes and look for X servers.
  for (const auto type : {HWLOC_OBJ_PACKAGE, HWLOC_OBJ_BRIDGE, HWLOC_OBJ_PCI_DEVICE})
    hwloc_topology_set_type_filter(fresh, type, HWLOC_TYPE_FILTER_KEEP_ALL);
  // A job that is confined to one socket still has drives on the other.
  hwloc_topology_set_flags(
      fresh, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING | HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  // Set the file explicitly. Otherwise hwloc ignores a recording that it cannot read, and shows
  // this machine.
  const auto file = recording_to_play();
  if ((file && hwloc_topology_set_xml(fresh, file->c_str()) != 0) ||
      hwloc_topology_load(fresh) != 0)
    detail::fail_system(ErrorKind::io, errno, "hwloc cannot load {}",
                        file.value_or("the topology"));
  return topology;
}

void attach(hwloc_obj_t object, const std::string& key, const std::string& value) {
  hwloc_obj_add_info(object, ("sluice." + key).c_str(), value.c_str());
}

std::string attached(hwloc_obj_t object, const std::string& key) {
  const char* value = hwloc_obj_get_info_by_name(object, ("sluice." + key).c_str());
  return value != nullptr ? value : "";
}

bool is_host_bridge(const hwloc_obj* object) {
  return object->type == HWLOC_OBJ_BRIDGE &&
         object->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_HOST;
}

std::string address_of(const hwloc_obj* object) {
  if (is_host_bridge(object)) {
    const auto& below = object->attr->bridge.downstream.pci;
    return fmt::format("{:04x}:{:02x}", below.domain, below.secondary_bus);
  }
  const auto& pci = object->attr->pcidev;
  return fmt::format("{:04x}:{:02x}:{:02x}.{}", pci.domain, pci.bus, pci.dev, pci.func);
}

/// All PCI functions, including bridges but not host bridges.
std::vector<hwloc_obj_t> pci_functions(hwloc_topology_t topology) {
  std::vector<hwloc_obj_t> functions;
  for (const auto type : {HWLOC_OBJ_BRIDGE, HWLOC_OBJ_PCI_DEVICE}) {
    for (hwloc_obj_t next = nullptr; (next = hwloc_get_next_obj_by_type(topology, type, next));) {
      if (!is_host_bridge(next)) functions.push_back(next);
    }
  }
  return functions;
}

bool runs_under_a_hypervisor() {
  std::ifstream cpus("/proc/cpuinfo");
  for (std::string word; cpus >> word;) {
    if (word == "hypervisor") return true;
  }
  return false;
}

void annotate(hwloc_topology_t topology, const std::vector<std::string>& drives,
              const std::vector<RuntimeFacts>& runtimes) {
  attach(hwloc_get_root_obj(topology), "machine", runs_under_a_hypervisor() ? "virtual" : "real");
  for (hwloc_obj_t function : pci_functions(topology)) {
    const std::string address = address_of(function);
    auto attributes = pci_attributes(address);
    if (std::count(drives.begin(), drives.end(), address) != 0) attributes["target"] = "yes";
    for (const RuntimeFacts& runtime : runtimes) {
      for (const detail::DeviceInfo& device : runtime.devices) {
        if (device.pci_address != address) continue;
        attributes["name"] = device.name;
        attributes["memory"] = std::to_string(device.memory_bytes);
      }
    }
    for (const auto& [key, value] : attributes) attach(function, key, value);
  }
}

void save(hwloc_topology_t topology, const std::string& file) {
  char* xml = nullptr;
  int size = 0;
  if (hwloc_topology_export_xmlbuffer(topology, &xml, &size, 0) != 0)
    detail::fail_system(ErrorKind::io, errno, "hwloc cannot write the topology");
  const std::string text = xml;
  hwloc_free_xmlbuffer(topology, xml);
  const Storage output(file, Mode::replace);
  write(output, {text.data(), text.size(), Space::host});
  publish(output, [&] { require_no_other_data(file); });
}

/// Empty if the value is 0, or is text such as "Unknown".
std::optional<std::uint64_t> attached_number(hwloc_obj_t object, const std::string& key) {
  const std::uint64_t number = std::strtoull(attached(object, key).c_str(), nullptr, 10);
  return number != 0 ? std::optional(number) : std::nullopt;
}

std::optional<Link> link_of(hwloc_obj_t object, const std::string& which) {
  constexpr std::uint64_t most_lanes = 32;
  const double speed = std::strtod(attached(object, which + "_link_speed").c_str(), nullptr);
  const auto width = attached_number(object, which + "_link_width");
  if (!(speed > 0) || !width || *width > most_lanes) return std::nullopt;
  return Link{speed, static_cast<unsigned>(*width)};
}

Acs acs_of(const std::string& control) {
  if (control == "none") return Acs::absent;
  char* end = nullptr;
  const auto bits = std::strtoul(control.c_str(), &end, 16);
  if (control.empty() || *end != '\0') return Acs::unknown;
  // Linux's peer-to-peer code treats these three bits as redirection.
  return (bits & (PCI_ACS_RR | PCI_ACS_CR | PCI_ACS_EC)) != 0 ? Acs::redirects : Acs::passes;
}

/// Returns `Backend::host` if the device is not a GPU.
Backend runtime_for(const hwloc_obj* device) {
  constexpr unsigned display = 0x03;
  constexpr unsigned accelerator = 0x12;
  constexpr unsigned nvidia = 0x10de;
  constexpr unsigned amd = 0x1002;
  const auto& pci = device->attr->pcidev;
  const bool computes = pci.class_id >> 8 == display || pci.class_id >> 8 == accelerator;
  if (computes && pci.vendor_id == nvidia) return Backend::cuda;
  return computes && pci.vendor_id == amd ? Backend::hip : Backend::host;
}

PciNode describe(hwloc_topology_t topology, hwloc_obj_t object) {
  constexpr unsigned nvme_class = 0x0108;
  PciNode node;
  node.address = address_of(object);
  const hwloc_const_nodeset_t near = hwloc_get_non_io_ancestor_obj(topology, object)->nodeset;
  if (hwloc_bitmap_weight(near) == 1) node.numa_node = hwloc_bitmap_first(near);
  node.name = attached(object, "name");
  node.driver = attached(object, "driver");
  node.trained = link_of(object, "current");
  node.capable = link_of(object, "max");
  node.acs = acs_of(attached(object, "acs_control"));
  node.iommu = attached(object, "iommu");
  if (object->type == HWLOC_OBJ_BRIDGE) {
    node.role = is_host_bridge(object) ? Role::host_bridge : Role::bridge;
    return node;
  }
  const auto& pci = object->attr->pcidev;
  // Only hwloc's optional plugin knows devices' names.
  const char* listed = hwloc_obj_get_info_by_name(object, "PCIDevice");
  if (node.name.empty() && listed != nullptr) node.name = listed;
  if (node.name.empty()) node.name = fmt::format("[{:04x}:{:04x}]", pci.vendor_id, pci.device_id);
  node.largest_bar = attached_number(object, "largest_bar");
  node.memory = attached_number(object, "memory");
  node.backend = runtime_for(object);
  node.is_nvme = pci.class_id == nvme_class;
  node.holds_target = !attached(object, "target").empty();
  node.role = node.backend != Backend::host ? Role::gpu : Role::drive;
  return node;
}

/// Adds `object` if it is, or leads to, a drive or a GPU.
void add_branch(hwloc_topology_t topology, hwloc_obj_t object, std::optional<std::size_t> parent,
                std::vector<PciNode>& nodes) {
  PciNode node = describe(topology, object);
  node.parent = parent;
  const bool is_wanted = node.role == Role::gpu || node.is_nvme || node.holds_target;
  const std::size_t place = nodes.size();
  nodes.push_back(std::move(node));
  for (hwloc_obj_t child = object->io_first_child; child != nullptr; child = child->next_sibling)
    add_branch(topology, child, place, nodes);
  if (!is_wanted && nodes.size() == place + 1) nodes.pop_back();
}

std::vector<std::string> missing_from(const PciTree& tree, std::vector<std::string> addresses,
                                      const std::vector<RuntimeFacts>& runtimes) {
  for (const RuntimeFacts& runtime : runtimes) {
    for (const detail::DeviceInfo& gpu : runtime.devices) addresses.push_back(gpu.pci_address);
  }
  for (const PciNode& node : tree.nodes) std::erase(addresses, node.address);
  return addresses;
}

}  // namespace

std::optional<std::string> recording_to_play() {
  const char* file =
      std::getenv("HWLOC_XMLFILE");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  return file != nullptr && *file != '\0' ? std::optional<std::string>(file) : std::nullopt;
}

PciTree discover_pci(const std::vector<std::string>& drives,
                     const std::vector<RuntimeFacts>& runtimes, const std::string& record) {
  PciTree tree;
  HwlocTopology loaded(nullptr, hwloc_topology_destroy);
  tree.failure = attempt([&] { loaded = load_with_pci(); }).error;
  hwloc_topology_t topology = loaded.get();
  if (topology == nullptr && !record.empty()) throw Error(ErrorKind::io, tree.failure);
  if (topology == nullptr) return tree;

  // A recording keeps its old attributes even if HWLOC_THISSYSTEM says that it is of this machine.
  tree.is_recorded = hwloc_topology_is_thissystem(topology) == 0 ||
                     !attached(hwloc_get_root_obj(topology), "machine").empty();
  if (!tree.is_recorded) annotate(topology, drives, runtimes);
  if (!record.empty()) save(topology, record);
  tree.functions_seen = static_cast<unsigned>(pci_functions(topology).size());
  tree.is_virtual_machine = attached(hwloc_get_root_obj(topology), "machine") == "virtual";
  for (hwloc_obj_t bridge = nullptr; (bridge = hwloc_get_next_bridge(topology, bridge));) {
    if (is_host_bridge(bridge)) add_branch(topology, bridge, std::nullopt, tree.nodes);
  }
  if (!tree.is_recorded) tree.unplaced = missing_from(tree, drives, runtimes);
  return tree;
}

}  // namespace sluice::bench::doctor
