#include "harness/machine.hpp"

#include <sys/sysmacros.h>
#include <sys/utsname.h>

#include <filesystem>
#include <fstream>
#include <regex>

#include <sluice/identity.hpp>
#include <sluice/resources.hpp>

#include "base/sysfs.hpp"
#include "build_info.hpp"
#include "harness/bench_target.hpp"
#include "harness/progress.hpp"
#include "kernels/kokkos_runtime.hpp"
#include "storage/storage_state.hpp"

namespace sluice::bench {
namespace {

namespace fs = std::filesystem;
using detail::read_attribute;

constexpr const char* unknown = "unknown";

/// The first group of the first line of `file` that matches.
std::string find_in(const char* file, const std::string& pattern) {
  const std::regex expression(pattern);
  std::ifstream stream(file);
  std::smatch match;
  for (std::string line; std::getline(stream, line);) {
    // std::regex recurses once per character, and mount options can be several KiB long.
    line.resize(std::min<std::size_t>(line.size(), 1024));
    if (std::regex_search(line, match, expression)) return match.str(1);
  }
  return unknown;
}

/// The PCI functions from the root down to a sysfs device, each with its trained link.
std::string pcie_path(const fs::path& device) {
  std::error_code missing;
  std::string text;
  fs::path walked;
  for (const fs::path& part : fs::canonical(device, missing)) {
    walked /= part;
    if (detail::link_name(walked / "subsystem") != "pci") continue;
    text.append(text.empty() ? "" : " > ").append(part.string());
    const std::string speed = read_attribute(walked / "current_link_speed");
    if (speed.empty() || speed.starts_with("Unknown")) continue;
    text += fmt::format(" ({} x{})", speed, read_attribute(walked / "current_link_width"));
  }
  return text.empty() ? unknown : text;
}

/// "true" for a disk that software provides, whose figures are not a drive's.
std::string is_virtual(const fs::path& disk, const std::string& model) {
  static const std::regex software(
      "virtio|/vbd-|VMBUS|/virtual/block/(loop|ram|zram|nbd)|QEMU|"
      "VMware|VBOX|Virtual|Elastic Block|PersistentDisk|nvme_card");
  if (std::regex_search(disk.string() + " " + model, software)) return "true";
  // RAID and device-mapper disks can be backed by either real or virtual disks.
  const bool stacked = disk.string().find("/virtual/block/") != std::string::npos;
  return stacked ? unknown : "false";
}

/// The fraction of sampled blocks that are all zeros. It hints at unwritten blocks, which a drive
/// returns without reading its media.
double zero_fraction(const Storage& storage) {
  constexpr std::uint64_t samples = 32;
  std::array<std::byte, 512> block{};
  unsigned zero = 0;
  for (std::uint64_t i = 0; i < samples && storage.size() >= block.size(); ++i) {
    const std::uint64_t offset =
        detail::round_down((storage.size() - block.size()) / samples * i, block.size());
    try {
      storage.state()->volume.move({Direction::read, block.data(), block.size(), offset});
      if (block == decltype(block){}) ++zero;
    } catch (const Error&) {
      // The rows will report a bad block.
    }
  }
  return static_cast<double>(zero) / samples;
}

void describe_gpu(Backend backend, Facts& facts) {
  const auto device = detail::Device::current(backend);
  const detail::DeviceInfo info = device.runtime->describe(device.index);
  const auto add = [&](const char* key, const std::string& value) {
    facts[key].append(facts[key].empty() ? "" : "; ").append(value);
  };
  const std::string module = read_attribute(
      backend == Backend::cuda ? "/sys/module/nvidia/version" : "/sys/module/amdgpu/version");
  add("gpu", info.name);
  add("visible_devices", std::to_string(device.runtime->device_count()));
  add("concurrent_managed_access",
      device.runtime->has_concurrent_managed_access(device.index) ? "true" : "false");
  add("driver", fmt::format("{} {}{}", to_string(backend), info.driver_version,
                            module.empty() ? "" : " (" + module + ")"));
  add("runtime", fmt::format("{} {}", to_string(backend), info.runtime_version));
  add("pcie_topology", pcie_path("/sys/bus/pci/devices/" + info.pci_address));
}

}  // namespace

std::string version_text() { return SLUICE_VERSION; }

Facts describe_machine(const std::vector<Space>& spaces) {
  utsname system{};
  uname(&system);
  Facts facts{{"version", version_text()},
              {"commit", SLUICE_COMMIT},
              {"build_type", SLUICE_BUILD_TYPE},
              {"kernel", system.release},
              {"cpu", find_in("/proc/cpuinfo", R"(^model name\s*: (.*))")},
              {"usable_cpus", std::to_string(detail::usable_cpus(detail::any_node))},
              {"pinned_limit", std::to_string(pinned_limit())},
              {"kokkos", kokkos_text()}};
  for (const Backend backend : {Backend::cuda, Backend::hip}) {
    const auto in_use = [&](Space space) {
      return backend_of(space) == backend && !why_unavailable(space);
    };
    if (std::any_of(spaces.begin(), spaces.end(), in_use)) describe_gpu(backend, facts);
  }
  for (const char* key : {"gpu", "driver", "runtime", "pcie_topology", "visible_devices",
                          "concurrent_managed_access"})
    facts.emplace(key, "none");
  // Each of these variables can hide or expose a missing fence.
  for (const char* name :
       {"CUDA_LAUNCH_BLOCKING", "CUDA_VISIBLE_DEVICES", "CUDA_MANAGED_FORCE_DEVICE_ALLOC",
        "HIP_LAUNCH_BLOCKING", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
        "AMD_SERIALIZE_KERNEL", "HSA_XNACK"}) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets any
    facts[std::string("environment.") + name] = value != nullptr ? value : "unset";
  }
  return facts;
}

Facts describe_target(const BenchTarget& target) {
  Facts facts{{"name", target.given_name()},
              {"scratch", target.is_scratch() ? "true" : "false"},
              {"size", std::to_string(target.size())},
              {"file_system", "none"},
              {"device", unknown},
              {"device_virtual", unknown},
              {"pcie_topology", unknown}};
  const Storage storage = target.open(Mode::read);
  const detail::File* file = storage.state()->volume.first_share({}).drive->cached_file();
  if (file == nullptr || file->is_block_device()) {
    const double zeros = zero_fraction(storage);
    facts["zero_fraction"] = fmt::format("{:.2f}", zeros);
    if (zeros > 0.1) {
      say("warning: about {:.0f}% of {} reads as zeros. A drive serves unwritten blocks without "
          "its media, so fill it before trusting its read rates",
          100 * zeros, target.given_name());
    }
  }
  if (file == nullptr) {
    const std::string model = identify(target.given_name()).model;
    const std::string& address = target.parsed_name().pci_address;
    facts["device"] = address + " (" + model + ")";
    facts["device_virtual"] = is_virtual("", model);
    facts["pcie_topology"] = pcie_path("/sys/bus/pci/devices/" + address);
    return facts;
  }
  struct stat status {};
  fstat(file->fd(), &status);
  const dev_t number = file->is_block_device() ? status.st_rdev : status.st_dev;
  const std::string id = fmt::format("{}:{}", major(number), minor(number));
  if (!file->is_block_device()) {
    facts["file_system"] = find_in("/proc/self/mountinfo", R"(^\d+ \d+ )" + id + R"( .*? - (\S+))");
  }
  std::error_code missing;
  fs::path disk = fs::canonical("/sys/dev/block/" + id, missing);
  if (missing) return facts;
  if (fs::exists(disk / "partition")) disk = disk.parent_path();
  std::string model = read_attribute(disk / "device/model");
  model.erase(model.find_last_not_of(' ') + 1);
  facts["device"] = disk.filename().string() + (model.empty() ? "" : " (" + model + ")");
  facts["device_virtual"] = is_virtual(disk, model);
  facts["pcie_topology"] = pcie_path(disk);
  return facts;
}

}  // namespace sluice::bench
