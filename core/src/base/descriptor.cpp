#include "base/descriptor.hpp"

#include <fcntl.h>

#include <array>
#include <cerrno>

#include "base/process.hpp"

namespace sluice::detail {
namespace {

// Both variables are guarded by `lock_against_fork`.
constinit unsigned reservation_count = 0;
constinit std::array<bool, 3> is_placeholder{};

}  // namespace

StdioReservation::StdioReservation() {
  const auto lock = lock_against_fork();
  ++reservation_count;
  for (int number = 0; number <= STDERR_FILENO; ++number) {
    if (fcntl(number, F_GETFD) >= 0) continue;
    // Reads and writes fail on an O_PATH descriptor just as they do on a closed descriptor.
    Descriptor placeholder(::open("/", O_PATH | O_CLOEXEC));
    if (placeholder && placeholder.get() <= STDERR_FILENO)
      is_placeholder.at(static_cast<std::size_t>(placeholder.release())) = true;
  }
}

StdioReservation::~StdioReservation() {
  const int code = errno;
  const auto lock = lock_against_fork();
  if (--reservation_count > 0) return;
  for (int number = 0; number <= STDERR_FILENO; ++number) {
    // The program may have replaced the placeholder with a file of its own, by dup2.
    if (std::exchange(is_placeholder.at(static_cast<std::size_t>(number)), false) &&
        (fcntl(number, F_GETFL) & O_PATH) != 0)
      close(number);
  }
  errno = code;
}

Descriptor Descriptor::open(const std::string& path, int flags, mode_t permissions) {
  const StdioReservation taken;
  return Descriptor(::open(path.c_str(), flags | O_CLOEXEC, permissions));
}

}  // namespace sluice::detail
