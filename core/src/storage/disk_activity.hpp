#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>

#include "drive/file.hpp"

namespace sluice::detail {

/// Reads the I/O counters that sysfs has for the disk beneath a file or a block device.
class DiskActivity {
 public:
  explicit DiskActivity(const File& file);

  /// False if the file has no disk, or if its file system hides the disk, as btrfs and overlayfs
  /// do.
  [[nodiscard]] bool knows_the_disk() const;
  /// The sectors that have been written or discarded, through any device node of the disk.
  [[nodiscard]] std::optional<std::uint64_t> changed_sectors() const;
  /// Waits until the disk has been idle, so that all earlier writes have completed. If the disk is
  /// unknown or counts nothing, waits for every disk of the machine. Returns false after `timeout`.
  [[nodiscard]] bool wait_until_idle(std::chrono::seconds timeout) const;

 private:
  /// The sysfs folder of the whole disk.
  std::filesystem::path disk_;
};

}  // namespace sluice::detail
