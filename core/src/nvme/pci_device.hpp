#pragma once

#include <filesystem>
#include <string>

#include "nvme/quirks.hpp"

namespace sluice::detail::nvme {

/// Takes 0000:05:00.0 and 05:00.0, in either letter case, and gives it as sysfs spells it.
[[nodiscard]] std::string parse_pci_address(const std::string& text);

/// An NVMe controller as sysfs shows it. Looking changes nothing.
class PciDevice {
 public:
  /// Throws unless there is an NVMe controller at `address`, which is parsed.
  explicit PciDevice(std::string address);

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] const std::filesystem::path& directory() const { return directory_; }
  [[nodiscard]] PciId id() const;
  /// Empty if none is bound.
  [[nodiscard]] std::string driver() const;
  /// The node under /dev/vfio for its IOMMU group. Throws `unavailable` if the IOMMU is off.
  [[nodiscard]] std::string vfio_group_node() const;

 private:
  std::string address_;
  std::filesystem::path directory_;
};

}  // namespace sluice::detail::nvme
