// A preloaded library that raises TRIPWIRE_SIGNAL at call number TRIPWIRE_TURN of the kind that
// TRIPWIRE_CALL names. Tests use it to interrupt, kill or pause the program at an exact moment.

#include <dlfcn.h>
#include <sys/types.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>

namespace {

void trip(const char* kind) {
  static std::atomic<int> calls{0};
  if (std::strcmp(kind, std::getenv("TRIPWIRE_CALL")) == 0 &&
      ++calls == std::atoi(std::getenv("TRIPWIRE_TURN")))
    std::raise(std::atoi(std::getenv("TRIPWIRE_SIGNAL")));
}

template <class Result, class... Arguments>
Result pass_on(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

}  // namespace

extern "C" {

ssize_t pread(int fd, void* bytes, size_t size, off_t offset) {
  // Smaller reads only probe a file, and do not count as transfers.
  if (size >= 1 << 20) trip("transfer");
  return pass_on<ssize_t>(__func__, fd, bytes, size, offset);
}

int fsync(int fd) {
  trip("sync");
  return pass_on<int>(__func__, fd);
}

int fdatasync(int fd) {
  trip("sync");
  return pass_on<int>(__func__, fd);
}

int rename(const char* from, const char* to) {
  trip("rename");
  return pass_on<int>(__func__, from, to);
}

int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  trip("rename");
  return pass_on<int>(__func__, from_folder, from, to_folder, to, flags);
}

int fflush(void* stream) {
  trip("flush");
  return pass_on<int>(__func__, stream);
}
}
