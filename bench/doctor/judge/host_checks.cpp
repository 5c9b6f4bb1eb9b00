// Checks of what the Linux kernel allows this user to do.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include <sluice/resources.hpp>

#include "doctor/judge/checks.hpp"
#include "harness/size_text.hpp"

namespace sluice::bench::doctor {
namespace {

Verdict judge_io_uring(const HostFacts& host) {
  if (host.io_uring.worked()) return {Status::ok, "a ring starts"};
  return verdict_of_failure(
      host.io_uring,
      "for 'direct' on files, set the sysctl kernel.io_uring_disabled to 0, allow "
      "io_uring in a container's seccomp profile, and see the check 'memlock'");
}

Verdict judge_memlock(const HostFacts& host) {
  const std::string limit =
      host.memlock_limit ? "the limit is " + size_text(*host.memlock_limit) : "there is no limit";
  const std::string wanted = fmt::format("the {} that Sluice may pin", size_text(pinned_limit()));
  if (host.locking.worked()) {
    const bool exempt = host.memlock_limit && *host.memlock_limit < pinned_limit();
    return {Status::ok,
            fmt::format("{}{} can lock {}", limit,
                        exempt ? ", but this user is exempt, and" : ", and this user", wanted)};
  }
  if (host.locking.outcome == Outcome::broke || !host.memlock_limit) {
    return {Status::unknown, fmt::format("{}, but the trial failed: {}", limit, host.locking.error),
            "see 'ulimit -l' and 'ulimit -v'"};
  }
  return {
      Status::warning,
      fmt::format("{}, too little for {}; nvme: targets and registered buffers count against it",
                  limit, wanted),
      "run 'sudo prlimit --pid $$ --memlock=unlimited', or raise memlock in "
      "/etc/security/limits.conf"};
}

Verdict judge_driver(const PciTree& tree, std::optional<bool> is_loaded, const std::string& driver,
                     const std::string& how_to_load) {
  if (!is_loaded) {
    return {Status::unknown, "sysfs does not list the PCI drivers",
            "see 'lsmod', outside any sandbox"};
  }
  if (*is_loaded) return {Status::ok, driver + " is loaded, and has no drive; see 'sluice bind'"};
  const auto is_nvme = [](const PciNode& node) { return node.is_nvme; };
  if (std::none_of(tree.nodes.begin(), tree.nodes.end(), is_nvme))
    return {Status::skipped, driver + " is not loaded, and no NVMe drive is visible"};
  return {Status::warning, driver + " is not loaded", how_to_load};
}

Verdict judge_module_access(const UserspaceDrive& drive, const HostFacts& host) {
  if (!drive.forbidden_nodes.empty())
    return {Status::warning, "this user may not open " + drive.forbidden_nodes[0], "run as root"};
  if (!host.has_raw_io) return {Status::warning, "this user lacks CAP_SYS_RAWIO", "run as root"};
  return {Status::ok, "the module has it, and this user has its node and CAP_SYS_RAWIO"};
}

Verdict judge_vfio_access(const UserspaceDrive& drive, const HostFacts& /*host*/) {
  if (!drive.group_conflicts.empty()) {
    return {
        Status::warning,
        fmt::format("it shares its IOMMU group with {}", fmt::join(drive.group_conflicts, ", ")),
        "unbind those, or move the drive to a slot with a group of its own"};
  }
  if (drive.forbidden_nodes.empty())
    return {Status::ok, "vfio-pci has it, and this user may open its group"};
  return {Status::warning,
          fmt::format("this user may not open {}", fmt::join(drive.forbidden_nodes, " and ")),
          fmt::format("run 'sudo chown $USER {}'", fmt::join(drive.forbidden_nodes, " "))};
}

}  // namespace

void check_host(const Examination& seen, Checks& checks) {
  const HostFacts& host = seen.host;
  checks.push_back({"io_uring", "", judge_io_uring(host)});
  checks.push_back({"memlock", "", judge_memlock(host)});
  const auto check_driver = [&](const char* name, const char* driver, std::optional<bool> is_loaded,
                                const auto& judge_access, const char* how_to_load) {
    for (const UserspaceDrive& drive : host.userspace_drives) {
      if (drive.driver == driver)
        checks.push_back({name, drive.address, judge_access(drive, host)});
    }
    if (checks.back().name != name)
      checks.push_back({name, "", judge_driver(seen.tree, is_loaded, driver, how_to_load)});
  };
  check_driver("module", "sluice", host.has_module, judge_module_access,
               "for the route p2p, install it (docs/module.md) and run 'sudo modprobe sluice'");
  check_driver("vfio", "vfio-pci", host.has_vfio, judge_vfio_access,
               "for nvme: targets without the module, run 'sudo modprobe vfio-pci'");
}

}  // namespace sluice::bench::doctor
