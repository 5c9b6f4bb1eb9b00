// Checks of the PCIe tree itself, and of the links from each device up to its root port.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "doctor/judge/checks.hpp"

namespace sluice::bench::doctor {
namespace {

Verdict judge_topology(const PciTree& tree) {
  if (tree.functions_seen == 0 || !tree.unplaced.empty()) return verdict_without(tree, "device");
  const std::string found =
      fmt::format("drives: {}, GPUs: {}", tree.all(Role::drive).size(), tree.all(Role::gpu).size());
  if (tree.is_recorded) {
    return {Status::unknown, found + "; the tree is a recording, and not read from this machine",
            "unset HWLOC_XMLFILE and HWLOC_FSROOT"};
  }
  if (!tree.is_virtual_machine) return {Status::ok, found};
  return {
      Status::unknown,
      found +
          "; in a virtual machine the bridges, links and IOMMU are only what the hypervisor shows",
      "run 'sluice doctor' on the host to see the real ones"};
}

/// Judges the link between `lower` and the port above it. Empty if the link is fine.
std::optional<Verdict> judge_link(const PciNode& device, const PciNode& lower,
                                  const PciNode& port) {
  const std::string link = &lower == &device ? "its link" : "the link above " + lower.address;
  if (!lower.trained || !lower.capable) {
    return Verdict{Status::unknown, fmt::format("sysfs gives no speed and width for {}", link),
                   "see LnkCap and LnkSta in 'sudo lspci -vv'; a virtual device has no link"};
  }
  const Link trained = *lower.trained;
  const Link own = *lower.capable;
  const Link offered = port.capable.value_or(own);
  const Link both{std::min(own.speed, offered.speed), std::min(own.width, offered.width)};
  const std::string shortfall =
      fmt::format("{} runs at {}, and could at {}", link, trained.text(), both.text());
  const bool is_slow = trained.speed < both.speed;
  if (trained.width < both.width || (is_slow && device.role != Role::gpu)) {
    return Verdict{Status::warning, shortfall,
                   "check the slot's wiring, and its bifurcation and generation in the firmware; "
                   "reseat the card, its riser or its cable"};
  }
  if (is_slow) {
    return Verdict{Status::unknown, shortfall + "; an idle GPU lowers its speed",
                   "look again while 'sluice bench --suite ceiling' runs"};
  }
  if (&lower != &device) {
    const Link wanted = device.capable.value_or(Link{});
    if (both.speed * both.width >= wanted.speed * wanted.width) return std::nullopt;
    return Verdict{
        Status::warning,
        fmt::format("it could run at {}, but all that it sends to the host passes {}, at {}",
                    wanted.text(), link, both.text()),
        "move the switch, or the card that has it, to a faster slot, or the device out from behind "
        "it"};
  }
  if (both.speed == own.speed && both.width == own.width) return std::nullopt;
  return Verdict{Status::warning,
                 fmt::format("it could run at {}, but the port {} offers {}", own.text(),
                             port.address, offered.text()),
                 "move it to a faster slot"};
}

Verdict judge_links(const PciTree& tree, const PciNode& device) {
  const auto chain = tree.upwards(device);
  Verdict worst{Status::ok,
                fmt::format("{}, as fast as it can be", device.trained.value_or(Link{}).text())};
  // Every second step of the chain is inside a switch, and is not a link.
  for (std::size_t at = 0; at + 1 < chain.size(); at += 2) {
    const auto verdict = judge_link(device, *chain[at], *chain[at + 1]);
    if (verdict && verdict->status == Status::warning) return *verdict;
    if (verdict && worst.status == Status::ok) worst = *verdict;
  }
  return worst;
}

}  // namespace

Verdict verdict_without(const PciTree& tree, const std::string& device) {
  if (!tree.unplaced.empty()) {
    return {Status::unknown,
            fmt::format("hwloc does not show {}, which a runtime or the target names",
                        fmt::join(tree.unplaced, ", ")),
            "see 'lspci -D -tv', outside any sandbox"};
  }
  if (tree.functions_seen != 0) return {Status::skipped, "the PCIe tree has no " + device};
  return {Status::unknown, tree.failure.empty() ? "no PCI device is visible" : tree.failure,
          "run it where /sys/bus/pci can be read, outside any sandbox"};
}

void check_links(const PciTree& tree, Checks& checks) {
  checks.push_back({"topology", "", judge_topology(tree)});
  if (tree.nodes.empty()) checks.push_back({"link", "", verdict_without(tree, "drive or GPU")});
  for (const PciNode& node : tree.nodes) {
    if (node.role == Role::drive || node.role == Role::gpu)
      checks.push_back({"link", node.address, judge_links(tree, node)});
  }
}

}  // namespace sluice::bench::doctor
