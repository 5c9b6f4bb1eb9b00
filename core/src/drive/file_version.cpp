#include "drive/file_version.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <chrono>

namespace sluice::detail {
namespace {

constexpr std::uint64_t second = 1'000'000'000;

}  // namespace

std::int64_t FileVersion::clock_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return now.tv_sec * static_cast<std::int64_t>(second) + now.tv_nsec;
}

FileVersion FileVersion::with(const struct statx& status, statx_timestamp time) {
  return {status.stx_size, static_cast<std::uint64_t>(time.tv_sec) * second + time.tv_nsec};
}

bool FileVersion::is_too_recent(std::int64_t now) const {
  const std::int64_t granularity =
      nanoseconds % second == 0 ? 2 * std::int64_t{second} : usual_granularity;
  // A time far in the future comes from a server's clock. It is not treated as recent, because it
  // would stay recent for too long.
  const auto age = static_cast<std::int64_t>(static_cast<std::uint64_t>(now) - nanoseconds);
  return age <= granularity && age >= -2 * granularity;
}

std::optional<FileVersion> FileVersion::of(const std::filesystem::path& file) {
  struct statx status {};
  if (statx(AT_FDCWD, file.c_str(), AT_SYMLINK_NOFOLLOW | AT_STATX_FORCE_SYNC,
            STATX_TYPE | STATX_SIZE | STATX_MTIME, &status) != 0 ||
      !S_ISREG(status.stx_mode))
    return std::nullopt;
  return with(status, status.stx_mtime);
}

FileVersion FileVersion::for_new_file(std::uint64_t size) {
  using namespace std::chrono;
  const std::chrono::nanoseconds time =
      std::chrono::floor<std::chrono::microseconds>(system_clock::now().time_since_epoch() - 20ms);
  return {size, static_cast<std::uint64_t>(time.count())};
}

bool FileVersion::matches(const FileVersion& seen) const {
  // Lustre keeps whole seconds.
  return seen.size == size &&
         (seen.nanoseconds == nanoseconds || seen.nanoseconds == nanoseconds / second * second);
}

bool FileVersion::is_still_that_of(const std::filesystem::path& file) const {
  const auto now = of(file);
  return now && matches(*now);
}

void FileVersion::stamp(int fd) const {
  const std::array<timespec, 2> times{
      {{0, UTIME_OMIT},
       {static_cast<time_t>(nanoseconds / second), static_cast<long>(nanoseconds % second)}}};
  futimens(fd, times.data());
}

}  // namespace sluice::detail
