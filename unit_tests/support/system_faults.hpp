#pragma once

#include <sys/types.h>

#include <functional>

namespace sluice::test {

/// While it lives, every pread and pwrite of this program asks `decide` first. That returns how
/// many bytes to really move, or minus an errno. The linker's --wrap sends the calls here.
class SystemFaults {
 public:
  using Decide = std::function<ssize_t(std::size_t size, off_t offset)>;
  explicit SystemFaults(
      Decide before, std::function<void()> then = [] {});
  SystemFaults(const SystemFaults&) = delete;
  SystemFaults& operator=(const SystemFaults&) = delete;
  ~SystemFaults();

  const Decide decide;
  /// Runs when a real call has returned.
  const std::function<void()> after;
};

/// The same for the commands that go into an io_uring. They are cut to whole pages only, and every
/// error but EINTR arrives as EBADF.
class RingFaults {
 public:
  explicit RingFaults(SystemFaults::Decide before);
  RingFaults(const RingFaults&) = delete;
  RingFaults& operator=(const RingFaults&) = delete;
  ~RingFaults();

  const SystemFaults::Decide decide;
};

/// While it lives, each fsync and fdatasync of this thread asks `decide` first, which returns 0 or
/// an errno. It is told whether the descriptor is a folder's.
class SyncFaults {
 public:
  explicit SyncFaults(std::function<int(bool is_folder)> before);
  SyncFaults(const SyncFaults&) = delete;
  SyncFaults& operator=(const SyncFaults&) = delete;
  ~SyncFaults();

  const std::function<int(bool)> decide;
};

/// While it lives, every file system of this program pretends to be another kind.
class PretendedFileSystem {
 public:
  struct Ways {
    /// What fstatfs gives, or 0 for the truth.
    long magic = 0;
    bool has_nameless_files = true;
    bool has_attributes = true;
    bool has_locks = true;
  };
  explicit PretendedFileSystem(Ways pretended);
  PretendedFileSystem(const PretendedFileSystem&) = delete;
  PretendedFileSystem& operator=(const PretendedFileSystem&) = delete;
  ~PretendedFileSystem();

  const Ways ways;
};

/// How often this program has called statx.
[[nodiscard]] unsigned size_queries();

/// Runs `body` in a forked child, and returns its wait status: 0 unless an expectation failed.
/// A child that hangs is killed after a minute.
int in_child(const std::function<void()>& body);

}  // namespace sluice::test
