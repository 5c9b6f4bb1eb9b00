#pragma once

#include <filesystem>
#include <string>

#include "nvme/quirks.hpp"

namespace sluice::detail::nvme {

/// Parses an address such as 0000:05:00.0 or 05:00.0, in either letter case, and returns it in the
/// form that sysfs uses.
[[nodiscard]] std::string parse_pci_address(const std::string& text);

/// A read-only view of an NVMe controller in sysfs.
class PciDevice {
 public:
  /// Throws unless there is an NVMe controller at `address`, which comes from `parse_pci_address`.
  explicit PciDevice(std::string address);

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] const std::filesystem::path& directory() const { return directory_; }
  [[nodiscard]] PciId id() const;
  /// Returns the name of the bound driver, or an empty string.
  [[nodiscard]] std::string driver() const;
  /// The node under /dev/vfio for its IOMMU group. Throws `unavailable` if the IOMMU is off.
  [[nodiscard]] std::string vfio_group_node() const;

 private:
  std::string address_;
  std::filesystem::path directory_;
};

}  // namespace sluice::detail::nvme
