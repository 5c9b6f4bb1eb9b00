#include "storage/disk_activity.hpp"

#include <fmt/core.h>

#include <array>
#include <fstream>
#include <map>
#include <thread>

#include "base/sysfs.hpp"
#include "storage/change_watch.hpp"

namespace sluice::detail {
namespace {

namespace fs = std::filesystem;

fs::path disk_of(const File& file) {
  const struct statx status = fresh_status(file);
  const fs::path device =
      file.is_block_device()
          ? fmt::format("/sys/dev/block/{}:{}", status.stx_rdev_major, status.stx_rdev_minor)
          : fmt::format("/sys/dev/block/{}:{}", status.stx_dev_major, status.stx_dev_minor);
  return read_attribute(device / "partition").empty() ? device : device / "..";
}

bool counts_requests(const fs::path& disk) { return read_attribute(disk / "queue/iostats") == "1"; }

/// Some kernels count no scheduled requests at all, and then show 0 between two dispatches.
constexpr int enough_idle_samples = 3;

using DiskStatistics = std::array<std::uint64_t, 14>;
/// Fields of a disk's `stat`.
constexpr std::size_t sectors_written = 6, requests_in_flight = 8, sectors_discarded = 13;

std::optional<DiskStatistics> statistics_of(const fs::path& disk) {
  DiskStatistics fields{};
  std::ifstream statistics(disk / "stat");
  for (std::uint64_t& field : fields) statistics >> field;
  if (!statistics) return std::nullopt;
  return fields;
}

bool may_have_writes_in_flight(const fs::path& disk) {
  // A disk with no hardware queue is memory, such as zram, or passes its requests to other disks.
  std::error_code missing;
  if (!counts_requests(disk) && fs::exists(disk / "mq", missing)) return true;
  // `inflight` counts only the requests that the driver has. The count in `stat` can also include
  // those that wait in the I/O scheduler, but it does not tell reads from writes.
  unsigned reads = 0;
  unsigned writes = 0;
  std::ifstream(disk / "inflight") >> reads >> writes;
  return writes > 0 || statistics_of(disk).value_or(DiskStatistics{})[requests_in_flight] > 0;
}

}  // namespace

DiskActivity::DiskActivity(const File& file) : disk_(disk_of(file)) {}

bool DiskActivity::knows_the_disk() const { return statistics_of(disk_).has_value(); }

std::optional<std::uint64_t> DiskActivity::changed_sectors() const {
  const auto fields = statistics_of(disk_);
  if (!fields || !counts_requests(disk_)) return std::nullopt;
  return (*fields)[sectors_written] + (*fields)[sectors_discarded];
}

bool DiskActivity::wait_until_idle(std::chrono::seconds timeout) const {
  std::map<fs::path, int> idle_samples;
  if (counts_requests(disk_)) {
    idle_samples[disk_] = 0;
  } else {
    std::error_code no_sysfs;
    for (const fs::path& disk : fs::directory_iterator("/sys/block", no_sysfs))
      idle_samples[disk] = 0;
    if (idle_samples.empty()) return false;
  }

  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    for (auto& [disk, idle] : idle_samples) {
      idle = may_have_writes_in_flight(disk) ? 0 : idle + 1;
      if (idle == 0 && std::chrono::steady_clock::now() >= deadline) return false;
    }
    std::erase_if(idle_samples,
                  [](const auto& entry) { return entry.second == enough_idle_samples; });
    if (idle_samples.empty()) return true;
  }
}

}  // namespace sluice::detail
