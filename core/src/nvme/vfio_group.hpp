#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "base/descriptor.hpp"
#include "base/process.hpp"
#include "base/sizes.hpp"
#include "nvme/pci_device.hpp"

namespace sluice::detail::nvme {

/// Returns `result`, or throws if it is negative. `address` is the PCI address for the error
/// message.
int require_of_vfio(int result, const char* action, const std::string& address);

/// An IOMMU group and its bus address space. Linux lets a group be opened only once, so all drives
/// in the group share this object.
class VfioGroup {
 public:
  [[nodiscard]] static std::shared_ptr<VfioGroup> of(const PciDevice& device);
  explicit VfioGroup(const PciDevice& device);

  [[nodiscard]] Descriptor open_device(const std::string& address) const;
  /// Maps whole pages, and returns a bus address of at most `bits` bits. On failure, it sets
  /// `errno` and returns nothing.
  [[nodiscard]] std::optional<std::uint64_t> map(Extent pages, bool is_writable, unsigned bits);
  void unmap(std::uint64_t bus) noexcept;

 private:
  [[nodiscard]] Descriptor attach_container(const PciDevice& device) const;
  [[nodiscard]] std::uint64_t free_bus_address(Extent pages, unsigned bits) const;

  std::string node_;
  Descriptor group_;
  Descriptor container_;
  Extent bus_range_;
  ProcessMark owner_;
  std::mutex mutex_;
  /// The size of each mapping, by bus address.
  std::map<std::uint64_t, std::uint64_t> mapped_;
};

}  // namespace sluice::detail::nvme
