#include "nvme/pci_device.hpp"

#include <regex>

#include "base/fail.hpp"
#include "base/sysfs.hpp"

namespace sluice::detail::nvme {
namespace {

constexpr const char* how_to_list = "'lspci -D -d ::0108' lists the NVMe controllers";

}  // namespace

std::string parse_pci_address(const std::string& text) {
  static const std::regex form(R"((?:([0-9a-f]{4,8}):)?([0-9a-f]{2}):([01][0-9a-f])\.([0-7]))",
                               std::regex::icase);
  std::smatch parts;
  if (!std::regex_match(text, parts, form)) {
    fail(ErrorKind::invalid_argument, "'{}' is not a PCI address like 0000:05:00.0; {}", text,
         how_to_list);
  }
  const auto field = [&](std::size_t index) {
    return parts[index].matched ? std::stoul(parts.str(index), nullptr, 16) : 0;
  };
  return fmt::format("{:04x}:{:02x}:{:02x}.{}", field(1), field(2), field(3), field(4));
}

PciDevice::PciDevice(std::string address)
    : address_(std::move(address)), directory_("/sys/bus/pci/devices/" + address_) {
  const std::string device_class = read_attribute(directory_ / "class");
  if (device_class.empty())
    fail(ErrorKind::io, "there is no PCI device at {}; {}", address_, how_to_list);
  if (device_class != "0x010802") {
    fail(ErrorKind::io, "{} is not an NVMe controller (its class is {}); {}", address_,
         device_class, how_to_list);
  }
}

PciId PciDevice::id() const {
  const auto number = [this](const char* name) {
    return static_cast<std::uint16_t>(std::stoul(read_attribute(directory_ / name), nullptr, 16));
  };
  return {number("vendor"), number("device")};
}

std::string PciDevice::driver() const { return link_name(directory_ / "driver"); }

std::string PciDevice::vfio_group_node() const {
  const std::string group = link_name(directory_ / "iommu_group");
  if (!group.empty()) return "/dev/vfio/" + group;
  fail(ErrorKind::unavailable,
       "{} has no IOMMU group, which VFIO needs; turn the IOMMU on in the firmware and, on Intel, "
       "boot with intel_iommu=on",
       address_);
}

}  // namespace sluice::detail::nvme
