#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <sluice/options.hpp>
#include <sluice/receipt.hpp>

#include "doctor/pci_tree.hpp"
#include "drive/drive.hpp"
#include "memory/runtime.hpp"

// The facts observed on a machine, without verdicts. gather/ collects them, judge/ turns them into
// checks, and print/ shows both.
namespace sluice::bench::doctor {

/// `refused`: the machine lacks the feature, or the user lacks permission. `broke`: an unexpected
/// error, or wrong bytes.
enum class Outcome { untried, worked, refused, broke };

struct Attempt {
  Outcome outcome = Outcome::untried;
  std::string error;

  [[nodiscard]] bool worked() const { return outcome == Outcome::worked; }
};

/// Facts about one GPU runtime. The attempts are made on its current device.
struct RuntimeFacts {
  Backend backend = Backend::host;
  Attempt start;
  std::vector<detail::DeviceInfo> devices;
  /// The version of the vendor's kernel module; empty if sysfs does not report it.
  std::string module_version;
  Attempt dma_buf;
  Attempt managed;
  bool concurrent_managed_access = false;
  Attempt array_kernels;
  Attempt doorbells;
};

/// A drive that is bound to vfio-pci or to Sluice's module.
struct UserspaceDrive {
  std::string address;
  std::string driver;
  /// The device nodes that the drive needs and that this user may not open.
  std::vector<std::string> forbidden_nodes;
  /// Other devices in the drive's IOMMU group that are bound to a kernel driver, and so block VFIO.
  std::vector<std::string> group_conflicts;
};

struct HostFacts {
  Attempt io_uring;
  /// RLIMIT_MEMLOCK; empty if there is no limit.
  std::optional<std::uint64_t> memlock_limit;
  /// An attempt to lock as much memory as the library may pin.
  Attempt locking;
  bool has_raw_io = false;
  /// Whether each driver is loaded; empty if sysfs is hidden.
  std::optional<bool> has_module;
  std::optional<bool> has_vfio;
  std::vector<UserspaceDrive> userspace_drives;
};

struct PathTrial {
  Path path = Path::automatic;
  Space space = Space::host;
  Attempt attempt;
  /// False if the library was only asked whether the path is available, and no read was made.
  bool tried = false;
  /// The route of the read; set only if its bytes were right.
  std::optional<Route> route;
};

struct TargetFacts {
  /// In words, such as "a scratch file in /data".
  std::string description;
  /// Why the default target, the current directory, could not be used.
  std::string default_error;
  Attempt open;
  bool is_controller = false;
  std::uint64_t trial_bytes = 0;
  /// The PCI addresses of the drives that hold the target.
  std::vector<std::string> drives;
  Attempt o_direct;
  detail::Alignment alignment;
  /// Whether O_DIRECT reads on this file system are known to bypass every cache.
  bool o_direct_is_proven = false;
  /// Empty unless cuFile started.
  std::optional<bool> cufile_has_direct_driver;
  std::vector<PathTrial> paths;
};

struct Examination {
  PciTree tree;
  std::vector<RuntimeFacts> runtimes;
  HostFacts host;
  TargetFacts target;
};

/// Examines the machine and `target`, which defaults to the current directory. If `record` is not
/// empty, the PCIe tree is saved to that file. Throws only for a malformed name, an unwritable
/// `record` or an interrupt.
[[nodiscard]] Examination examine(const std::optional<std::string>& target,
                                  const std::string& record = "");

}  // namespace sluice::bench::doctor
