#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include <sluice/options.hpp>

#include "base/queue_wait.hpp"

namespace sluice::detail {

class PreparedBuffer;

/// One move between a drive and memory.
struct Command {
  Direction direction = Direction::read;
  std::byte* memory = nullptr;
  std::size_t size = 0;
  std::uint64_t offset = 0;
  /// For a queue that reaches only prepared memory, if this lies outside the queue's own buffer.
  PreparedBuffer* buffer = nullptr;
  /// For a blocking move, which borrows a queue by itself.
  QueueWait wait = QueueWait::unlimited;

  void advance(std::size_t moved) {
    memory += moved;
    size -= moved;
    offset += moved;
  }
};

/// Commands in flight on a drive, owned by one thread. They finish whole, in any order.
/// Destruction waits until none can touch memory any more, so declare it after that memory.
class IoQueue {
 public:
  IoQueue() = default;
  IoQueue(const IoQueue&) = delete;
  IoQueue& operator=(const IoQueue&) = delete;
  virtual ~IoQueue() = default;

  /// `slot` is below the queue's depth and not in flight. The command may wait for the next
  /// `poll` or `wait` to start, so that several start together.
  virtual void push(unsigned slot, const Command& command) = 0;
  /// The slot of a finished command, if there is one. Throws if it failed.
  [[nodiscard]] virtual std::optional<unsigned> poll() = 0;
  /// The same, blocking. At least one command is in flight.
  [[nodiscard]] virtual unsigned wait() = 0;

  /// One command, with no other in flight.
  void run(const Command& command) {
    push(0, command);
    (void)wait();
  }
};

}  // namespace sluice::detail
