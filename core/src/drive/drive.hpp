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

/// The alignment that queued commands need. Both values are powers of two.
struct Alignment {
  std::size_t memory = 1;
  /// The alignment of a command's offset and size.
  std::size_t block = 1;

  /// Whether `command` is aligned.
  [[nodiscard]] bool is_aligned(const Command& command) const {
    return ((address_of(command.memory) & (memory - 1)) |
            ((command.offset | command.size) & (block - 1))) == 0;
  }
};

/// What a drive can do.
struct DriveTraits {
  /// The route to report when the queues access the caller's host memory directly.
  Route in_place = Route::o_direct;
  /// The route to report when the bytes pass through an intermediate buffer.
  Route staged = Route::staged;
  /// Whether the waiting thread does the I/O itself, through the page cache, so that more threads
  /// are faster. This holds for the software controller.
  bool served_by_cpu = false;
  /// Whether the queues can access only memory that `prepare` has pinned and mapped.
  bool needs_mapping = false;
  /// Whether this is a file or a block device, which can be mapped and needs no queue.
  bool is_file = false;
  /// Whether a write may run past the end.
  bool grows = false;
  /// Whether Sluice may choose to read through a mapping. This needs a local file system that can
  /// report which pages are cached.
  bool may_be_mapped = false;
  /// The number of drives that work in parallel.
  unsigned width = 1;
};

/// How bytes were moved to or from a drive.
enum class IoMode { blocking, queued_through_buffer, queued_in_place };

/// A buffer that a drive has prepared for its queues. Destruction undoes the preparation.
class PreparedBuffer {
 public:
  virtual ~PreparedBuffer() = default;
  /// Whether all DMA to the buffer goes to a GPU's own memory.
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
  /// Returns the route of bytes that the queues move directly to or from `buffer`, which may be
  /// null.
  [[nodiscard]] Route in_place_route(const PreparedBuffer* buffer) const {
    return buffer != nullptr && buffer->is_in_device() ? Route::p2p : traits_.in_place;
  }
  /// Returns the receipt for a range that has been moved. `buffer` is the prepared buffer that the
  /// queues used, or null.
  [[nodiscard]] virtual Receipt receipt(Direction direction, Extent range, IoMode mode,
                                        const PreparedBuffer* buffer);
  /// Whether a read's receipt has the same routes for every range.
  [[nodiscard]] virtual bool has_one_route(IoMode /*mode*/) const { return true; }
  /// Returns the file that holds the drive's bytes at the same offsets, or null.
  [[nodiscard]] virtual File* cached_file() { return nullptr; }
  /// Queries the current size. Throws if the drive's name now refers to another file.
  [[nodiscard]] virtual std::uint64_t size() = 0;
  /// Returns the size from the last query, with no system call.
  [[nodiscard]] virtual std::uint64_t last_seen_size() const { return 0; }
  /// Throws if a write must not begin. The caller has just queried the size.
  virtual void before_write(Extent /*range*/) {}
  /// Makes earlier writes durable. After one failure, every later call fails too.
  virtual void sync() = 0;

  /// A blocking move to or from host memory, at any alignment.
  virtual void move(Command command) = 0;

  /// Throws `unavailable` if the drive has no queues.
  virtual void require_queues() = 0;
  /// Throws `unavailable` unless the queues can access prepared memory of `space`, which is not a
  /// host space.
  virtual void require_reach(Space space, Device device);
  /// Called before a command on the memory of `device`. Throws if peer-to-peer DMA would not
  /// arrive.
  virtual void check_peer(const Command& /*command*/, PreparedBuffer& /*buffer*/,
                          Device /*device*/) {}
  [[nodiscard]] virtual Alignment queue_alignment(Direction direction) = 0;
  /// Opens a queue that bypasses the page cache. `buffer`, if given, contains the memory of all
  /// commands.
  [[nodiscard]] virtual std::unique_ptr<IoQueue> open_queue(unsigned depth, PreparedBuffer* buffer,
                                                            QueueWait wait) = 0;
  /// Runs one command through such a queue, and waits for it.
  virtual void run_queued(const Command& command, PreparedBuffer* buffer);
  /// Prepares memory for the queues. `access` is the access that the drive needs to the memory.
  [[nodiscard]] virtual std::unique_ptr<PreparedBuffer> prepare(ConstSpan buffer,
                                                                Access access) = 0;

 protected:
  /// Sets traits that are known only once the drive is open.
  void set_traits(const DriveTraits& traits) { traits_ = traits; }

 private:
  std::string name_;
  DriveTraits traits_;
};

/// Throws if the end of `range` is not a valid file offset.
void require_addressable(Extent range);
/// Throws if a read of `range` would run past the end.
void require_inside(Drive& drive, Extent range);
/// Throws `out_of_range` for a range that runs past the end. `cause` is appended to the message.
[[noreturn]] void fail_outside(const std::string& name, std::uint64_t size, Direction direction,
                               Extent range, const std::string& cause = {});

/// Throws for a command that failed with the errno `code`. A code of 0 means the end of the drive.
[[noreturn]] void fail_command(const std::string& drive, const Command& command, int code);

/// Completes a command with `pread` or `pwrite`. `name` is for error messages.
void move_by_calls(int fd, const std::string& name, Command command);

}  // namespace sluice::detail
