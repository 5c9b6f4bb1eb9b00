#include "support/system_faults.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

namespace sluice::test {
namespace {

std::atomic<const SystemFaults*> active = nullptr;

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

}  // namespace

SystemFaults::SystemFaults(Decide before, std::function<void()> then)
    : decide(std::move(before)), after(std::move(then)) {
  active = this;
}
SystemFaults::~SystemFaults() { active = nullptr; }

int in_child(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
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

ssize_t __wrap_pread(int fd, void* memory, size_t size, off_t offset) {
  return sluice::test::call_or_fail(__real_pread, fd, memory, size, offset);
}

ssize_t __wrap_pwrite(int fd, const void* memory, size_t size, off_t offset) {
  return sluice::test::call_or_fail(__real_pwrite, fd, memory, size, offset);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
