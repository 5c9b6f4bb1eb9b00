#include <fmt/core.h>
#include <linux/pci_regs.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "base/sysfs.hpp"
#include "doctor/gather/probes.hpp"

namespace sluice::bench::doctor {
namespace {

std::string largest_memory_bar(const std::filesystem::path& directory) {
  constexpr std::uint64_t is_memory = 0x200;  // the kernel's IORESOURCE_MEM
  std::ifstream lines(directory / "resource");
  std::uint64_t largest = 0;
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint64_t flags = 0;
  for (int bar = 0; bar < PCI_STD_NUM_BARS && lines >> std::hex >> start >> end >> flags; ++bar) {
    if ((flags & is_memory) != 0 && end > start) largest = std::max(largest, end - start + 1);
  }
  return largest == 0 ? "" : std::to_string(largest);
}

std::string iommu_domain(const std::filesystem::path& directory) {
  if (!detail::link_name(directory / "iommu_group").empty())
    return detail::read_attribute(directory / "iommu_group/type");
  // A sandbox may show the devices, but hide the IOMMU groups.
  std::error_code hidden;
  return std::filesystem::exists("/sys/kernel/iommu_groups", hidden) ? "off" : "";
}

std::string nvme_name(const std::filesystem::path& directory) {
  const auto controllers = entries_of(directory / "nvme");
  if (controllers.empty()) return "";
  const std::string model = detail::read_attribute(controllers[0] / "model");
  return controllers[0].filename().string() + " " +
         model.substr(0, model.find_last_not_of(' ') + 1);
}

}  // namespace

std::string acs_control(std::string_view config, bool is_express) {
  // Without root, Linux gives only the first 64 bytes.
  if (config.size() < PCI_CFG_SPACE_EXP_SIZE)
    return config.size() == PCI_CFG_SPACE_SIZE && !is_express ? "none" : "";
  const auto word_at = [&](std::size_t at) {
    return static_cast<unsigned char>(config[at]) |
           unsigned{static_cast<unsigned char>(config[at + 1])} << 8;
  };
  std::size_t at = PCI_CFG_SPACE_SIZE;
  // The steps are bounded, because a broken capability list can be circular.
  for (std::size_t steps = 0; steps < config.size() / 4; ++steps) {
    const unsigned header = word_at(at) | word_at(at + 2) << 16;
    if (header == ~0U) break;
    if (PCI_EXT_CAP_ID(header) == PCI_EXT_CAP_ID_ACS) {
      if (at + PCI_ACS_CTRL >= config.size()) break;
      return fmt::format("{:04x}", word_at(at + PCI_ACS_CTRL));
    }
    at = PCI_EXT_CAP_NEXT(header);
    if (at < PCI_CFG_SPACE_SIZE) return "none";
  }
  return "";
}

std::map<std::string, std::string> pci_attributes(const std::string& address) {
  const std::filesystem::path directory = pci_directory(address);
  std::map<std::string, std::string> found{{"driver", detail::link_name(directory / "driver")},
                                           {"iommu", iommu_domain(directory)},
                                           {"largest_bar", largest_memory_bar(directory)},
                                           {"name", nvme_name(directory)}};
  for (const char* name :
       {"current_link_speed", "current_link_width", "max_link_speed", "max_link_width"}) {
    found[name] = detail::read_attribute(directory / name);
  }
  // Read the configuration space of bridges only: some other devices misbehave when all of it is
  // read.
  if (detail::read_attribute(directory / "class").starts_with("0x0604")) {
    std::ostringstream config;
    config << std::ifstream(directory / "config", std::ios::binary).rdbuf();
    found["acs_control"] = acs_control(config.str(), !found["max_link_width"].empty());
  }
  std::erase_if(found, [](const auto& entry) { return entry.second.empty(); });
  return found;
}

}  // namespace sluice::bench::doctor
