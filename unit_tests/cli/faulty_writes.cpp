// A preloaded library that makes each write of 1001 bytes do nothing, or change one byte too many.

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

extern "C" ssize_t pwrite(int fd, const void* bytes, size_t size, off_t offset) {
  const std::string_view fault = std::getenv("FAULTY_WRITES");  // NOLINT(concurrency-mt-unsafe)
  if (size == 1001 && fault == "lose") return 1001;
  if (char next = 0; size == 1001 && pread(fd, &next, 1, offset + 1001) == 1) {
    ++next;
    syscall(SYS_pwrite64, fd, &next, 1, offset + 1001);
  }
  return syscall(SYS_pwrite64, fd, bytes, size, offset);
}
