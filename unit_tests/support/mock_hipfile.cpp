// A mock libhipfile for memory that the CPU can access. Its settings act as hipFile's do. With
// MOCK_TAKES_ONLY_O_DIRECT, the mock rejects descriptors as the cuFile of CUDA 12.0 does.

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

namespace {

struct Outcome {
  int error;
  int runtime_error;
};

struct Description {
  int type;
  alignas(8) int fd;
};

const char* setting(const char* name) {
  return std::getenv(name);  // NOLINT(concurrency-mt-unsafe): no test sets one meanwhile
}

/// Each handle holds its own file descriptor.
int fd_of(void* handle) { return *static_cast<int*>(handle); }

bool is_refused(std::size_t size, off_t offset) {
  const char* falls_back = setting("HIPFILE_ALLOW_COMPAT_MODE");
  return falls_back != nullptr && std::string(falls_back) == "false" && (size | offset) % 512 != 0;
}

constexpr ssize_t internal_error = -5030;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the library's own
extern "C" {

Outcome hipFileDriverOpen() { return {}; }
const char* hipFileGetOpErrorString(int /*error*/) { return "the mock's words"; }

Outcome hipFileHandleRegister(void** handle, const Description* file) {
  if (file->type != 1) return {5004, 0};
  const int flags = fcntl(file->fd, F_GETFL);
  if (setting("MOCK_TAKES_ONLY_O_DIRECT") != nullptr && (flags & O_DIRECT) == 0) return {5020, 0};
  *handle = new int(open(("/proc/self/fd/" + std::to_string(file->fd)).c_str(), flags & O_ACCMODE));
  return {};
}

void hipFileHandleDeregister(void* handle) {
  close(fd_of(handle));
  delete static_cast<int*>(handle);
}

Outcome hipFileBufRegister(const void* /*base*/, std::size_t /*size*/, int /*flags*/) { return {}; }
Outcome hipFileBufDeregister(const void* /*base*/) { return {}; }

ssize_t hipFileRead(void* handle, char* base, std::size_t size, off_t offset, off_t within) {
  return is_refused(size, offset) ? internal_error
                                  : pread(fd_of(handle), base + within, size, offset);
}

ssize_t hipFileWrite(void* handle, const char* base, std::size_t size, off_t offset, off_t within) {
  return is_refused(size, offset) ? internal_error
                                  : pwrite(fd_of(handle), base + within, size, offset);
}
}
// NOLINTEND(readability-identifier-naming)
