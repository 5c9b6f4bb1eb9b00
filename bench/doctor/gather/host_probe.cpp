#include <fcntl.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <array>

#include <sluice/resources.hpp>

#include "base/fail.hpp"
#include "base/sysfs.hpp"
#include "doctor/gather/probes.hpp"
#include "drive/uring_queue.hpp"
#include "memory/pages.hpp"
#include "nvme/kmod_transport.hpp"

namespace sluice::bench::doctor {
namespace {

/// Tries to lock `pinned_limit()` bytes. RLIMIT_MEMLOCK alone does not tell whether that works:
/// root is exempt from the limit, but a container's root is not.
void lock_the_pinned_limit() {
  const auto pages = detail::Pages::anonymous(pinned_limit());
  // MLOCK_ONFAULT charges the whole range against the limit without touching any page.
  if (mlock2(pages.data(), pages.size(), MLOCK_ONFAULT) == 0) return;
  const bool over_the_limit = errno == ENOMEM || errno == EPERM;
  detail::fail_system(over_the_limit ? ErrorKind::unavailable : ErrorKind::io, errno,
                      "cannot lock memory");
}

bool has_raw_io() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[0].effective & CAP_TO_MASK(CAP_SYS_RAWIO)) != 0;
}

std::optional<bool> has_pci_driver(const char* name) {
  const std::filesystem::path drivers = "/sys/bus/pci/drivers";
  if (entries_of(drivers).empty()) return std::nullopt;
  return access((drivers / name).c_str(), F_OK) == 0;
}

std::vector<std::string> group_conflicts(const detail::nvme::PciDevice& device) {
  std::vector<std::string> conflicts;
  for (const auto& member : entries_of(device.directory() / "iommu_group/devices")) {
    const std::string driver = detail::link_name(member / "driver");
    // These drivers do not keep VFIO from using the group.
    if (driver.empty() || driver == "pcieport" || driver == "pci-stub" ||
        driver.find("vfio") != std::string::npos) {
      continue;
    }
    conflicts.push_back(fmt::format("{} ({})", member.filename().string(), driver));
  }
  return conflicts;
}

/// Checks permissions without opening a device node. An open would take the drive from its user,
/// and reset it.
UserspaceDrive inspect_drive(const PciNode& drive) {
  const detail::nvme::PciDevice device(drive.address);
  UserspaceDrive handed{drive.address, drive.driver, {}, {}};
  std::vector<std::string> nodes{detail::nvme::kmod_node(device)};
  if (drive.driver == "vfio-pci") {
    nodes = {"/dev/vfio/vfio", device.vfio_group_node()};
    handed.group_conflicts = group_conflicts(device);
  }
  for (const std::string& node : nodes) {
    if (faccessat(AT_FDCWD, node.c_str(), R_OK | W_OK, AT_EACCESS) != 0)
      handed.forbidden_nodes.push_back(node);
  }
  return handed;
}

}  // namespace

HostFacts probe_host(const PciTree& tree) {
  HostFacts facts;
  facts.io_uring = attempt([] {
    const std::string no_file;
    (void)detail::open_uring_queue(-1, no_file, 1, nullptr);
  });
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur != RLIM_INFINITY) facts.memlock_limit = limit.rlim_cur;
  facts.locking = attempt(lock_the_pinned_limit);
  facts.has_raw_io = has_raw_io();
  facts.has_module = has_pci_driver("sluice");
  facts.has_vfio = has_pci_driver("vfio-pci");
  if (tree.is_recorded) return facts;
  for (const PciNode* drive : tree.all(Role::drive)) {
    if (drive->driver != "vfio-pci" && drive->driver != "sluice") continue;
    // A drive that has just been unplugged is left out.
    (void)attempt([&] { facts.userspace_drives.push_back(inspect_drive(*drive)); });
  }
  return facts;
}

}  // namespace sluice::bench::doctor
