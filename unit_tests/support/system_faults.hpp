#pragma once

#include <sys/types.h>

#include <functional>

namespace sluice::test {

/// During this object's lifetime, every pread and pwrite of this program calls `decide` first.
/// `decide` returns how many bytes to really move, or a negated errno. The linker's --wrap
/// redirects the calls.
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

/// Like `SystemFaults`, for io_uring commands. Commands are shortened to whole pages only, and
/// every error but EINTR arrives as EBADF.
class RingFaults {
 public:
  explicit RingFaults(SystemFaults::Decide before);
  RingFaults(const RingFaults&) = delete;
  RingFaults& operator=(const RingFaults&) = delete;
  ~RingFaults();

  const SystemFaults::Decide decide;
};

/// During this object's lifetime, each fsync and fdatasync of this thread calls `decide` first.
/// `decide` is told whether the descriptor is a folder, and returns 0 or an errno.
class SyncFaults {
 public:
  explicit SyncFaults(std::function<int(bool is_folder)> before);
  SyncFaults(const SyncFaults&) = delete;
  SyncFaults& operator=(const SyncFaults&) = delete;
  ~SyncFaults();

  const std::function<int(bool)> decide;
};

/// During this object's lifetime, every file system appears to this program as another kind.
class MockFileSystem {
 public:
  struct Features {
    /// The type that fstatfs reports, or 0 for the real type.
    long magic = 0;
    bool has_nameless_files = true;
    bool has_attributes = true;
    bool has_locks = true;
  };
  explicit MockFileSystem(Features given);
  MockFileSystem(const MockFileSystem&) = delete;
  MockFileSystem& operator=(const MockFileSystem&) = delete;
  ~MockFileSystem();

  const Features features;
};

/// How often this program has called statx.
[[nodiscard]] unsigned size_queries();

/// Runs `body` in a forked child, and returns its wait status: 0 unless an expectation failed.
/// A child that hangs is killed after a minute.
int in_child(const std::function<void()>& body);

}  // namespace sluice::test
