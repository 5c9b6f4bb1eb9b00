// Checks of obstacles to peer-to-peer DMA between a drive and a GPU's memory.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "base/sizes.hpp"
#include "doctor/judge/checks.hpp"
#include "harness/size_text.hpp"

namespace sluice::bench::doctor {
namespace {

Verdict judge_closest(const std::vector<Connection>& connections) {
  const Connection& closest = connections.front();
  const std::string detail = fmt::format("{}, {}", closest.drive->address, closest.text());
  const auto target =
      std::find_if(connections.begin(), connections.end(),
                   [](const Connection& connection) { return connection.drive->holds_target; });
  if (target != connections.end() && target->proximity != closest.proximity) {
    return {
        Status::warning,
        fmt::format("{}; the target is on {}, {}", detail, target->drive->address, target->text()),
        "keep this GPU's data on " + closest.drive->address};
  }
  switch (closest.proximity) {
    case Proximity::one_switch: return {Status::ok, detail};
    case Proximity::other_node:
      return {Status::warning, detail + ", so that every byte crosses between the nodes",
              "move a drive to a slot on the GPU's node, or use another GPU"};
    case Proximity::unknown:
      return {Status::unknown, detail + "; the firmware does not say on which NUMA node",
              "see the board's manual for which socket has each slot"};
    default: return {Status::ok, detail + "; peer to peer, the root complex would have to forward"};
  }
}

std::vector<std::string> bridges_with(const Connection& connection, Acs acs) {
  std::vector<std::string> addresses;
  for (const PciNode* bridge : connection.bridges) {
    if (bridge->acs == acs) addresses.push_back(bridge->address);
  }
  return addresses;
}

Verdict judge_acs(const Connection& connection) {
  const std::string towards = "on the way from " + connection.drive->address;
  if (connection.bridges.empty()) return {Status::skipped, "there is no bridge " + towards};
  if (const auto redirecting = bridges_with(connection, Acs::redirects); !redirecting.empty()) {
    return {Status::warning,
            fmt::format("{}, ACS redirects peer-to-peer traffic to the root complex at {}", towards,
                        fmt::join(redirecting, ", ")),
            connection.proximity == Proximity::one_switch
                ? fmt::format("boot with pci=disable_acs_redir={} (in GRUB, write each ; as \\;), "
                              "which ends the isolation between "
                              "the devices below those ports",
                              fmt::join(redirecting, ";"))
                : "put both under one switch; without one, the traffic reaches the root complex "
                  "whatever ACS does"};
  }
  if (const auto unread = bridges_with(connection, Acs::unknown); !unread.empty()) {
    return {
        Status::unknown,
        fmt::format("{}, the configuration of {} cannot be read", towards, fmt::join(unread, ", ")),
        "run 'sudo sluice doctor': Linux shows ACS to root only"};
  }
  return {Status::ok, "no bridge redirects " + towards};
}

Verdict judge_bar(const PciNode& gpu) {
  constexpr std::uint64_t legacy_size = 256 * detail::mib;
  if (!gpu.largest_bar) {
    return {Status::unknown, "sysfs gives no memory BAR",
            "see 'nvidia-smi -q -d MEMORY' or 'lspci -v'"};
  }
  const std::string size = size_text(*gpu.largest_bar);
  const std::string memory =
      gpu.memory ? fmt::format("its {} MiB of memory", *gpu.memory / detail::mib) : "its memory";
  if (gpu.memory ? *gpu.largest_bar < *gpu.memory : *gpu.largest_bar <= legacy_size) {
    return {Status::warning,
            fmt::format("{}, so a drive reaches only that much of {} at a time", size, memory),
            "turn on 'Above 4G Decoding' and 'Resizable BAR' in the firmware"};
  }
  if (gpu.memory) return {Status::ok, fmt::format("{}, which covers {}", size, memory)};
  return {Status::unknown, size + ", but no runtime tells how much memory this GPU has",
          "see the check 'driver', and CUDA_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES"};
}

/// `domain` is `PciNode::iommu`.
Verdict judge_iommu(const std::string& domain, const std::string& devices, bool has_gpu) {
  if (domain == "off") {
    return {Status::warning,
            fmt::format("off for {}, so VFIO cannot work, and nothing confines DMA", devices),
            "for VFIO, turn VT-d or AMD-Vi on in the firmware, and boot with intel_iommu=on "
            "iommu=pt; files and the module do without"};
  }
  if (domain == "identity") return {Status::ok, "in passthrough mode for " + devices};
  if (domain == "unmanaged" || domain == "blocked")
    return {Status::ok, "on, and in a program's hands, for " + devices};
  if (!domain.starts_with("DMA")) {
    return {Status::unknown, "sysfs does not give its mode for " + devices,
            "see 'sudo dmesg | grep -i iommu'"};
  }
  const std::string detail = fmt::format("translating ({}) for {}", domain, devices);
  if (!has_gpu) return {Status::ok, detail};
  return {Status::warning, detail + ", so peer-to-peer traffic has to pass the root complex",
          "boot with iommu=pt"};
}

void check_iommu(const PciTree& tree, Checks& checks) {
  std::map<std::string, std::vector<std::string>> by_domain;
  for (const Role role : {Role::drive, Role::gpu}) {
    for (const PciNode* device : tree.all(role))
      by_domain[device->iommu].push_back(device->address);
  }
  if (by_domain.empty()) checks.push_back({"iommu", "", verdict_without(tree, "drive or GPU")});
  for (const auto& [domain, devices] : by_domain) {
    checks.push_back({"iommu", "",
                      judge_iommu(domain, fmt::format("{}", fmt::join(devices, ", ")),
                                  !tree.all(Role::gpu).empty())});
  }
}

}  // namespace

void check_peers(const PciTree& tree, Checks& checks) {
  const auto gpus = tree.all(Role::gpu);
  if (gpus.empty() || tree.all(Role::drive).empty()) {
    for (const char* name : {"closest-drive", "acs"})
      checks.push_back({name, "", verdict_without(tree, gpus.empty() ? "GPU" : "drive")});
  }
  for (const PciNode* gpu : gpus) {
    const std::vector<Connection> connections = tree.connections_to_drives(*gpu);
    if (!connections.empty())
      checks.push_back({"closest-drive", gpu->address, judge_closest(connections)});
    for (const Connection& connection : connections) {
      if (&connection == connections.data() || connection.proximity == Proximity::one_switch ||
          connection.drive->holds_target)
        checks.push_back({"acs", gpu->address, judge_acs(connection)});
    }
  }
  check_iommu(tree, checks);
  if (gpus.empty()) checks.push_back({"bar1", "", verdict_without(tree, "GPU")});
  for (const PciNode* gpu : gpus) checks.push_back({"bar1", gpu->address, judge_bar(*gpu)});
}

}  // namespace sluice::bench::doctor
