#include "drive/drive.hpp"

#include <limits>

#include "base/fail.hpp"

namespace sluice::detail {
Receipt Drive::receipt(Direction /*direction*/, Extent range, IoMode mode,
                       const PreparedBuffer* buffer) {
  Receipt receipt;
  receipt.add(mode == IoMode::queued_in_place ? in_place_route(buffer) : traits_.staged,
              range.size);
  if (mode != IoMode::blocking && !traits_.served_by_cpu) receipt.add_uncached(range.size);
  return receipt;
}

void Drive::require_reach(Space /*space*/, Device /*device*/) {
  fail(ErrorKind::unavailable, "O_DIRECT reaches host and pinned memory only");
}

void Drive::run_queued(const Command& command, PreparedBuffer* buffer) {
  open_queue(1, buffer, command.wait)->run(command);
}

void require_addressable(Extent range) {
  constexpr std::uint64_t last = std::numeric_limits<off_t>::max();
  if (range.offset > last || range.size > last - range.offset) {
    fail(ErrorKind::invalid_argument, "offset {} plus size {} overflows a file offset",
         range.offset, range.size);
  }
}

void require_inside(Drive& drive, Extent range) {
  if (const std::uint64_t size = drive.size(); range.end() > size)
    fail_outside(drive.name(), size, Direction::read, range);
}

void fail_outside(const std::string& name, std::uint64_t size, Direction direction, Extent range,
                  const std::string& cause) {
  fail(ErrorKind::out_of_range, "cannot {} {} bytes at offset {} of {}: it holds only {} bytes{}",
       direction == Direction::read ? "read" : "write", range.size, range.offset, name, size,
       cause);
}

void fail_command(const std::string& drive, const Command& command, int code) {
  const std::string what =
      fmt::format("cannot {} {} at offset {}",
                  command.direction == Direction::read ? "read" : "write", drive, command.offset);
  if (code == 0) fail(ErrorKind::io, "{}: it ends there", what);
  // The block layer reports a medium error as ENODATA, whose text "No data available" would
  // mislead.
  if (code == ENODATA)
    fail_system(ErrorKind::io, EIO, "{}: the drive reports a medium error", what);
  fail_system(ErrorKind::io, code, "{}", what);
}

void move_by_calls(int fd, const std::string& name, Command command) {
  const bool reads = command.direction == Direction::read;
  while (command.size > 0) {
    const auto offset = static_cast<off_t>(command.offset);
    const ssize_t moved = reads ? pread(fd, command.memory, command.size, offset)
                                : pwrite(fd, command.memory, command.size, offset);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) fail_command(name, command, moved == 0 ? 0 : errno);
    command.advance(static_cast<std::size_t>(moved));
  }
}

}  // namespace sluice::detail
