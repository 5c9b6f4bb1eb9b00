// A preloaded library that removes two features which NFS and some FUSE file systems lack:
// O_TMPFILE and shared mappings.

#include <dlfcn.h>
#include <linux/fcntl.h>
#include <linux/mman.h>
#include <sys/types.h>

#include <cerrno>
#include <cstdint>

extern "C" {

int open(const char* name, int flags, mode_t permissions) {
  if ((flags & O_TMPFILE) == O_TMPFILE) {
    errno = EOPNOTSUPP;
    return -1;
  }
  return reinterpret_cast<decltype(&open)>(dlsym(RTLD_NEXT, __func__))(name, flags, permissions);
}

std::intptr_t mmap(void* at, size_t size, int access, int flags, int fd, off_t offset) {
  // Mappings with MAP_POPULATE are io_uring's rings, which do not belong to the file system.
  if (fd >= 0 && (flags & MAP_SHARED) != 0 && (flags & MAP_POPULATE) == 0) {
    errno = ENODEV;
    return -1;
  }
  const auto next = reinterpret_cast<decltype(&mmap)>(dlsym(RTLD_NEXT, __func__));
  return next(at, size, access, flags, fd, offset);
}
}
