#include "base/container.hpp"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "base/fail.hpp"
#include "base/process.hpp"
#include "base/sizes.hpp"

namespace sluice::detail {
namespace {

namespace fs = std::filesystem;

bool lists(const std::string& names, const std::string& name) {
  return ("," + names + ",").find("," + name + ",") != std::string::npos;
}

/// Returns the process's cgroup for `controller`. An empty `controller` selects cgroup v2.
std::optional<fs::path> own_group(const fs::path& root, const std::string& controller) {
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(groups, id, ':') &&
                                           std::getline(groups, controllers, ':') &&
                                           std::getline(groups, group);) {
    if (lists(controllers, controller)) return group;
  }
  return std::nullopt;
}

/// Returns the folders of the process's cgroups and of their ancestors, whose limits also apply.
std::vector<fs::path> group_folders(const fs::path& root) {
  std::vector<fs::path> folders;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const std::size_t dash = line.find(" - cgroup");
    if (dash == std::string::npos) continue;
    std::string unused;
    std::string shown;
    std::string place;
    std::string type;
    std::string options;
    std::istringstream(line) >> unused >> unused >> unused >> shown >> place;
    std::istringstream(line.substr(dash + 3)) >> type >> unused >> options;
    const auto group = type == "cgroup2"          ? own_group(root, "")
                       : lists(options, "cpu")    ? own_group(root, "cpu")
                       : lists(options, "memory") ? own_group(root, "memory")
                                                  : std::nullopt;
    if (!group) continue;
    folders.push_back(root / fs::path(place).relative_path());
    for (const fs::path& part : group->lexically_relative(shown)) {
      if (part == "..") break;
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

/// Returns the positive numbers at the start of a file. Parsing stops at "max" or -1, both of which
/// mean that there is no limit.
std::vector<std::uint64_t> limits_in(const fs::path& file) {
  std::vector<std::uint64_t> numbers;
  std::ifstream stream(file);
  for (std::int64_t number = 0; stream >> number && number > 0;)
    numbers.push_back(static_cast<std::uint64_t>(number));
  return numbers;
}

template <class Number>
void lower(std::optional<Number>& limit, std::uint64_t value) {
  limit = std::min(limit.value_or(static_cast<Number>(value)), static_cast<Number>(value));
}

}  // namespace

ContainerLimits::ContainerLimits(const fs::path& root) {
  // cgroup v1 reports a number near 2^63 if there is no limit.
  constexpr std::uint64_t unlimited = std::uint64_t{1} << 62;
  for (const fs::path& folder : group_folders(root)) {
    std::vector<std::uint64_t> quota_and_period;
    for (const char* file : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
      for (const std::uint64_t number : limits_in(folder / file))
        quota_and_period.push_back(number);
    }
    if (quota_and_period.size() == 2)
      lower(cpus, divide_up(quota_and_period[0], quota_and_period[1]));
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      for (const std::uint64_t bytes : limits_in(folder / file)) {
        if (bytes < unlimited) lower(memory_bytes, bytes);
      }
    }
  }
}

const ContainerLimits& container_limits() { return process_wide<ContainerLimits>(); }

void require_room_in_container(std::uint64_t bytes, const char* what) {
  const auto& limit = container_limits().memory_bytes;
  if (!limit || bytes < *limit) return;
  fail(ErrorKind::out_of_memory,
       "{} of {} bytes does not fit the control group's memory limit of {}", what, bytes, *limit);
}

}  // namespace sluice::detail
