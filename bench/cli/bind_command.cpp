#include <fcntl.h>

#include <filesystem>
#include <regex>
#include <vector>

#include "base/descriptor.hpp"
#include "base/fail.hpp"
#include "cli/commands.hpp"
#include "nvme/kmod_transport.hpp"

namespace sluice::bench {
namespace {

namespace fs = std::filesystem;
using detail::Descriptor;
using detail::nvme::PciDevice;

void write_attribute(const fs::path& file, const std::string& value) {
  const Descriptor attribute(open(file.c_str(), O_WRONLY | O_CLOEXEC));
  const std::string line = value + "\n";
  if (attribute && ::write(attribute.get(), line.data(), line.size()) >= 0) return;
  const int code = errno;
  detail::fail_system(ErrorKind::io, code, "cannot write {}", file.string());
}

/// The block devices that Linux's nvme driver has created for the controller's namespaces.
std::vector<std::string> disks_of(const PciDevice& device) {
  // With native multipath the controller has hidden paths, nvme0c1n2, to the disk nvme0n2.
  static const std::regex form(R"((nvme\d+)(?:c\d+)?(n\d+))");
  std::vector<std::string> disks;
  std::error_code not_bound;
  for (const auto& controller : fs::directory_iterator(device.directory() / "nvme", not_bound)) {
    for (const auto& entry : fs::directory_iterator(controller)) {
      const std::string name = entry.path().filename();
      if (std::smatch parts; std::regex_match(name, parts, form))
        disks.push_back("/dev/" + parts.str(1) + parts.str(2));
    }
  }
  return disks;
}

/// Throws if any process has `disk` or a partition of it open. An exclusive open does not detect
/// ordinary opens, such as those of dd or a database.
void require_no_opener(const std::string& disk) {
  std::error_code ended_meanwhile;
  for (const auto& process : fs::directory_iterator("/proc")) {
    for (fs::directory_iterator fd(process.path() / "fd", ended_meanwhile); fd != fs::end(fd);
         fd.increment(ended_meanwhile)) {
      const std::string file = fs::read_symlink(*fd, ended_meanwhile);
      if (file != disk && !file.starts_with(disk + "p")) continue;
      detail::fail(ErrorKind::io, "{} is in use: process {} has it open", file,
                   process.path().filename().string());
    }
  }
}

/// Opens the controller's disks exclusively. The kernel allows that only if neither the disk nor a
/// partition is mounted, is swap or has a holder, in any mount namespace. The returned descriptors
/// prevent such uses for as long as they are open.
std::vector<Descriptor> claim_disks(const PciDevice& device) {
  std::vector<Descriptor> claims;
  for (const std::string& disk : disks_of(device)) {
    require_no_opener(disk);
    const int fd = open(disk.c_str(), O_RDONLY | O_EXCL | O_CLOEXEC);
    if (fd < 0 && errno == EBUSY) {
      detail::fail(ErrorKind::io,
                   "{0} is in use: it is mounted, is swap, or is held by RAID, LVM or a program; "
                   "'lsblk {0}' shows how",
                   disk);
    }
    if (fd < 0) detail::fail_system(ErrorKind::io, errno, "cannot tell whether {} is in use", disk);
    // Unbinding would drop dirty pages that are still in the page cache.
    if (fsync(claims.emplace_back(fd).get()) != 0)
      detail::fail_system(ErrorKind::io, errno, "cannot flush {}", disk);
  }
  return claims;
}

/// Throws if a program has `node` open, which shows as EBUSY because both drivers allow only one
/// opener. On an unbind, VFIO would wait forever for that program, and sluice.ko would cut it off.
void require_no_user(const PciDevice& device, const std::string& node) {
  const int fd = open(node.c_str(), O_RDWR | O_CLOEXEC);
  if (fd < 0 && errno == EBUSY) {
    detail::fail(ErrorKind::io, "a program is driving {}; 'fuser -v {}' names it", device.address(),
                 node);
  }
  const Descriptor closed_at_once(fd);
}

void attach(const PciDevice& device, const std::string& driver) {
  // Linux's nvme driver matches the device without an override, and none should remain for the next
  // rescan.
  write_attribute(device.directory() / "driver_override", driver == "nvme" ? "" : driver);
  write_attribute(fs::path("/sys/bus/pci/drivers") / driver / "bind", device.address());
}

void rebind(const PciDevice& device, const std::string& driver) {
  if (!fs::exists("/sys/bus/pci/drivers/" + driver)) {
    detail::fail(ErrorKind::unavailable, "the driver {0} is not loaded; run 'sudo modprobe {0}'",
                 driver);
  }
  if (driver == "vfio-pci") (void)device.vfio_group_node();
  if (access((device.directory() / "driver_override").c_str(), W_OK) != 0) {
    detail::fail_system(ErrorKind::io, errno, "binding needs root; run it with sudo");
  }
  const std::string old = device.driver();
  if (old == "vfio-pci") require_no_user(device, device.vfio_group_node());
  if (old == "sluice") require_no_user(device, detail::nvme::kmod_node(device));
  if (!old.empty()) {
    const std::vector<Descriptor> claims = claim_disks(device);
    write_attribute(device.directory() / "driver/unbind", device.address());
  }
  try {
    attach(device, driver);
  } catch (const Error& error) {
    try {
      if (!old.empty()) attach(device, old);
    } catch (const Error&) {
      // The message below reports that the device now has no driver.
    }
    detail::fail(
        ErrorKind::io, "{} does not take {} ({}), whose driver is now {}; dmesg may say why",
        driver, device.address(), error.what(), device.driver().empty() ? "none" : device.driver());
  }
}

}  // namespace

ExitCode run_bind(const std::string& address, const std::string& to) {
  const PciDevice device(detail::nvme::parse_pci_address(address));
  const std::string driver = to == "vfio" ? "vfio-pci" : to;
  if (device.driver() != driver) rebind(device, driver);
  fmt::print("{} is bound to {}\n", device.address(), driver);
  if (to == "vfio")
    fmt::print("to use it without root: sudo chown $USER {}\n", device.vfio_group_node());
  return done;
}

}  // namespace sluice::bench
