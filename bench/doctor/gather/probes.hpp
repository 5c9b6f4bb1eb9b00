#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "doctor/examination.hpp"
#include "harness/bench_target.hpp"

namespace sluice::bench::doctor {

/// Runs one probe and catches its error, so that the other probes still run.
[[nodiscard]] Attempt attempt(const std::function<void()>& probe);

/// Opens the target into `opened` if possible, and reads it by each path into each space.
[[nodiscard]] TargetFacts probe_target(const std::optional<std::string>& name,
                                       std::optional<BenchTarget>& opened);
/// Doorbells are tried only if `target` is an `nvme:` drive.
[[nodiscard]] RuntimeFacts probe_runtime(Backend backend, const std::optional<BenchTarget>& target);
[[nodiscard]] HostFacts probe_host(const PciTree& tree);

/// Throws if the file `record` exists and holds anything but an hwloc topology.
void require_no_other_data(const std::string& record);

/// Builds the PCIe tree. `drives` are included whatever their PCI class. `runtimes` supplies the
/// GPUs' names and memory sizes.
[[nodiscard]] PciTree discover_pci(const std::vector<std::string>& drives,
                                   const std::vector<RuntimeFacts>& runtimes,
                                   const std::string& record);

/// The sysfs attributes of a PCI function that hwloc lacks. Unreadable attributes are left out.
[[nodiscard]] std::map<std::string, std::string> pci_attributes(const std::string& address);
/// The ACS control register in hexadecimal, "none", or "" if `config` is too short to tell.
[[nodiscard]] std::string acs_control(std::string_view config, bool is_express);

[[nodiscard]] inline std::filesystem::path pci_directory(const std::string& address) {
  return "/sys/bus/pci/devices/" + address;
}
/// The directory's entries, sorted; empty if it cannot be read.
[[nodiscard]] std::vector<std::filesystem::path> entries_of(const std::filesystem::path& directory);

/// The recorded topology that HWLOC_XMLFILE names, if any. It replaces this machine's tree.
[[nodiscard]] std::optional<std::string> recording_to_play();

}  // namespace sluice::bench::doctor
