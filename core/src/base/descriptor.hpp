#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <string>
#include <utility>

namespace sluice::detail {

/// While an instance exists, no new file descriptor gets the number 0, 1 or 2. A program that has
/// closed its standard streams may still print on any thread, and the text would otherwise be
/// written into whichever file had taken the number.
class StdioReservation {
 public:
  StdioReservation();
  StdioReservation(const StdioReservation&) = delete;
  StdioReservation& operator=(const StdioReservation&) = delete;
  /// Preserves errno.
  ~StdioReservation();
};

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  /// Opens with O_CLOEXEC and a number above 2. If the result is empty, errno says why.
  [[nodiscard]] static Descriptor open(const std::string& path, int flags, mode_t permissions = 0);

  [[nodiscard]] int get() const { return fd_; }
  [[nodiscard]] int release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }
  /// Returns a path that opens this same file, even after it has been renamed or unlinked.
  [[nodiscard]] std::string proc_path() const { return "/proc/self/fd/" + std::to_string(fd_); }

 private:
  int fd_ = -1;
};

}  // namespace sluice::detail
