#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include <sluice/receipt.hpp>
#include <sluice/span.hpp>

#include "base/sizes.hpp"
#include "drive/io_queue.hpp"
#include "memory/device.hpp"

namespace sluice::detail {

class File;

/// What queued commands must be multiples of.
struct Alignment {
  std::size_t memory = 1;
  /// Of the offset and of the size.
  std::size_t block = 1;

  /// Both are powers of two.
  [[nodiscard]] bool admits(const Command& command) const {
    return ((address_of(command.memory) & (memory - 1)) |
            ((command.offset | command.size) & (block - 1))) == 0;
  }
};

/// What a drive can do.
struct DriveTraits {
  /// The route of bytes that its queues move straight to or from the caller's host memory.
  Route in_place = Route::o_direct;
  /// The route of bytes that pass through a buffer.
  Route staged = Route::staged;
  /// The waiting thread does the work, through the page cache, so more threads go faster.
  bool served_by_cpu = false;
  /// The queues reach only memory that has been prepared, which pins it.
  bool needs_mapping = false;
  /// Files and block devices alone: they can be mapped, and need no queue.
  bool is_file = false;
  /// A write may run past the end.
  bool grows = false;
  /// Sluice may read it through a mapping without being asked to. That takes a local file system,
  /// which can tell what is cached.
  bool may_be_mapped = false;
  /// How many drives work side by side.
  unsigned width = 1;
};

/// How bytes got to or from a drive.
enum class IoMode { blocking, queued_through_buffer, queued_in_place };

/// A buffer that a drive has prepared for its queues, until this is destroyed.
class PreparedBuffer {
 public:
  virtual ~PreparedBuffer() = default;
  /// Whether the drive reaches all of it in a device's own memory.
  [[nodiscard]] virtual bool is_in_device() const { return false; }
};

/// A file, a block device or an NVMe namespace. Any number of threads may use it at once.
class Drive {
 public:
  explicit Drive(std::string name, DriveTraits traits = {})
      : name_(std::move(name)), traits_(traits) {}
  Drive(const Drive&) = delete;
  Drive& operator=(const Drive&) = delete;
  virtual ~Drive() = default;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const DriveTraits& traits() const { return traits_; }
  /// The route of bytes that the queues move straight to or from `buffer`, which may be null.
  [[nodiscard]] Route in_place_route(const PreparedBuffer* buffer) const {
    return buffer != nullptr && buffer->is_in_device() ? Route::p2p : traits_.in_place;
  }
  /// What it did with a range. `buffer` is that of the queues, if they had one.
  [[nodiscard]] virtual Receipt receipt(Direction direction, Extent range, IoMode mode,
                                        const PreparedBuffer* buffer);
  /// Whether the routes of a read in a receipt are the same for every range.
  [[nodiscard]] virtual bool has_one_route(IoMode /*mode*/) const { return true; }
  /// The one file that has the bytes at the same offsets, or null.
  [[nodiscard]] virtual File* cached_file() { return nullptr; }
  /// The size right now. Throws if the name has come to mean something else.
  [[nodiscard]] virtual std::uint64_t size() = 0;
  /// The size at the last look, with no system call.
  [[nodiscard]] virtual std::uint64_t last_seen_size() const { return 0; }
  /// Throws if a write must not begin. The size has just been looked at.
  virtual void before_write(Extent /*range*/) {}
  /// Once it has failed, it fails for good.
  virtual void sync() = 0;

  /// A blocking move to or from host memory, at any alignment.
  virtual void move(Command command) = 0;

  /// Throws `unavailable` if the drive has no queues.
  virtual void require_queues() = 0;
  /// Throws `unavailable` unless they can reach `space`, which is not host memory, once prepared.
  virtual void require_reach(Space space, Device device);
  /// Before a command on memory that is in `device`. Throws if DMA would go astray.
  virtual void check_peer(const Command& /*command*/, PreparedBuffer& /*buffer*/,
                          Device /*device*/) {}
  [[nodiscard]] virtual Alignment queue_alignment(Direction direction) = 0;
  /// A queue that goes straight to the drive. `buffer`, if given, holds all of its memory.
  [[nodiscard]] virtual std::unique_ptr<IoQueue> open_queue(unsigned depth, PreparedBuffer* buffer,
                                                            QueueWait wait) = 0;
  /// One command through such a queue, blocking.
  virtual void run_queued(const Command& command, PreparedBuffer* buffer);
  /// `access` is the drive's.
  [[nodiscard]] virtual std::unique_ptr<PreparedBuffer> prepare(ConstSpan buffer,
                                                                Access access) = 0;

 protected:
  /// For what is known only once the drive is open.
  void set_traits(const DriveTraits& traits) { traits_ = traits; }

 private:
  std::string name_;
  DriveTraits traits_;
};

/// Throws if the end of `range` is no valid offset.
void require_addressable(Extent range);
/// Throws if a read of `range` would run past the end.
void require_inside(Drive& drive, Extent range);
/// `cause` ends the message.
[[noreturn]] void fail_outside(const std::string& name, std::uint64_t size, Direction direction,
                               Extent range, const std::string& cause = {});

/// Throws for a command that met the errno `code` or, if that is 0, the end of the drive.
[[noreturn]] void fail_command(const std::string& drive, const Command& command, int code);

/// Does all of a command with `pread` or `pwrite`. `name` is for messages.
void move_by_calls(int fd, const std::string& name, Command command);

}  // namespace sluice::detail
