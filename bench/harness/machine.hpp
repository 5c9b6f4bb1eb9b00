#pragma once

#include <map>
#include <string>
#include <vector>

#include <sluice/space.hpp>

namespace sluice::bench {

class BenchTarget;

/// Entries of the result file's context. The keys omit the prefix "sluice.".
using Facts = std::map<std::string, std::string>;

[[nodiscard]] std::string version_text();

/// The build, the kernel, the CPU, and the current device of each GPU backend among `spaces`.
[[nodiscard]] Facts describe_machine(const std::vector<Space>& spaces);
/// The file system, and the device under it with its place on the PCIe tree.
[[nodiscard]] Facts describe_target(const BenchTarget& target);

}  // namespace sluice::bench
