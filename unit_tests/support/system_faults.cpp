#include "support/system_faults.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <liburing.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

namespace sluice::test {
namespace {

std::atomic<const SystemFaults*> active = nullptr;
std::atomic<const RingFaults*> active_on_rings = nullptr;
thread_local const SyncFaults* active_on_syncs = nullptr;
std::atomic<const MockFileSystem*> mock_file_system = nullptr;
std::atomic<unsigned> statx_calls = 0;

MockFileSystem::Features file_system_features() {
  const MockFileSystem* now = mock_file_system;
  return now != nullptr ? now->features : MockFileSystem::Features{};
}

int failing_with(int code) {
  errno = code;
  return -1;
}

int sync_or_fail(int (*call)(int), int fd) {
  struct stat status {};
  if (active_on_syncs == nullptr || fstat(fd, &status) != 0) return call(fd);
  const int code = active_on_syncs->decide(S_ISDIR(status.st_mode));
  return code == 0 ? call(fd) : failing_with(code);
}

template <class Call, class Memory>
ssize_t call_or_fail(Call call, int fd, Memory* memory, std::size_t size, off_t offset) {
  const SystemFaults* faults = active;
  if (faults == nullptr) return call(fd, memory, size, offset);
  const ssize_t allowed = faults->decide(size, offset);
  if (allowed < 0) {
    errno = static_cast<int>(-allowed);
    return -1;
  }
  const ssize_t moved = call(fd, memory, static_cast<std::size_t>(allowed), offset);
  faults->after();
  return moved;
}

/// Injects faults into the commands that Linux has not seen yet. Returns false to interrupt the
/// call.
bool let_enter(io_uring_sq& queue) {
  constexpr unsigned page = 4096;
  const RingFaults* faults = active_on_rings;
  for (unsigned at = queue.sqe_head; faults != nullptr && at != queue.sqe_tail; ++at) {
    io_uring_sqe& entry = queue.sqes[at & *queue.kring_mask];
    const ssize_t allowed = faults->decide(entry.len, static_cast<off_t>(entry.off));
    if (allowed == -EINTR) return false;
    if (allowed < 0) entry.fd = -1;
    if (allowed >= page && allowed < entry.len)
      entry.len = static_cast<unsigned>(allowed) / page * page;
  }
  return true;
}

}  // namespace

RingFaults::RingFaults(SystemFaults::Decide before) : decide(std::move(before)) {
  active_on_rings = this;
}
RingFaults::~RingFaults() { active_on_rings = nullptr; }

SystemFaults::SystemFaults(Decide before, std::function<void()> then)
    : decide(std::move(before)), after(std::move(then)) {
  active = this;
}
SystemFaults::~SystemFaults() { active = nullptr; }

SyncFaults::SyncFaults(std::function<int(bool)> before) : decide(std::move(before)) {
  active_on_syncs = this;
}
SyncFaults::~SyncFaults() { active_on_syncs = nullptr; }

MockFileSystem::MockFileSystem(Features given) : features(given) { mock_file_system = this; }
MockFileSystem::~MockFileSystem() { mock_file_system = nullptr; }

unsigned size_queries() { return statx_calls; }

int in_child(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    EXPECT_NO_THROW(body());
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

}  // namespace sluice::test

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names
extern "C" {
ssize_t __real_pread(int fd, void* memory, size_t size, off_t offset);
ssize_t __real_pwrite(int fd, const void* memory, size_t size, off_t offset);
int __real_io_uring_submit_and_wait(io_uring* ring, unsigned completions);
int __real_fsync(int fd);
int __real_fdatasync(int fd);
int __real_fstatfs(int fd, struct statfs* status);
int __real_statx(int fd, const char* path, int flags, unsigned wanted, struct statx* status);
int __real_open(const char* path, int flags, mode_t permissions);
int __real_flock(int fd, int operation);
int __real_fcntl(int fd, int command, void* argument);
ssize_t __real_fgetxattr(int fd, const char* name, void* value, size_t size);

int __wrap_fsync(int fd) { return sluice::test::sync_or_fail(__real_fsync, fd); }
int __wrap_fdatasync(int fd) { return sluice::test::sync_or_fail(__real_fdatasync, fd); }

int __wrap_fstatfs(int fd, struct statfs* status) {
  const int result = __real_fstatfs(fd, status);
  if (const long magic = sluice::test::file_system_features().magic) status->f_type = magic;
  return result;
}

int __wrap_statx(int fd, const char* path, int flags, unsigned wanted, struct statx* status) {
  ++sluice::test::statx_calls;
  return __real_statx(fd, path, flags, wanted, status);
}

int __wrap_open(const char* path, int flags, mode_t permissions) {
  if ((flags & O_TMPFILE) == O_TMPFILE && !sluice::test::file_system_features().has_nameless_files)
    return sluice::test::failing_with(EOPNOTSUPP);
  return __real_open(path, flags, permissions);
}

int __wrap_flock(int fd, int operation) {
  return sluice::test::file_system_features().has_locks ? __real_flock(fd, operation)
                                                        : sluice::test::failing_with(ENOSYS);
}

int __wrap_fcntl(int fd, int command, void* argument) {
  const bool is_lock = command == F_OFD_SETLK || command == F_OFD_GETLK;
  return !is_lock || sluice::test::file_system_features().has_locks
             ? __real_fcntl(fd, command, argument)
             : sluice::test::failing_with(ENOLCK);
}

ssize_t __wrap_fgetxattr(int fd, const char* name, void* value, size_t size) {
  return sluice::test::file_system_features().has_attributes
             ? __real_fgetxattr(fd, name, value, size)
             : sluice::test::failing_with(ENOTSUP);
}

int __wrap_io_uring_submit_and_wait(io_uring* ring, unsigned completions) {
  return sluice::test::let_enter(ring->sq) ? __real_io_uring_submit_and_wait(ring, completions)
                                           : -EINTR;
}

ssize_t __wrap_pread(int fd, void* memory, size_t size, off_t offset) {
  return sluice::test::call_or_fail(__real_pread, fd, memory, size, offset);
}

ssize_t __wrap_pwrite(int fd, const void* memory, size_t size, off_t offset) {
  return sluice::test::call_or_fail(__real_pwrite, fd, memory, size, offset);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
