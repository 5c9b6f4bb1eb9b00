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
  /// The prepared buffer that contains `memory`. Set it if the queue needs prepared memory and
  /// `memory` is outside the buffer that the queue was opened with.
  PreparedBuffer* buffer = nullptr;
  /// Applies to a blocking move, which borrows a queue internally.
  QueueWait wait = QueueWait::unlimited;

  void advance(std::size_t moved) {
    memory += moved;
    size -= moved;
    offset += moved;
  }
};

/// A queue of commands in flight on a drive, owned by one thread. Commands complete in any order,
/// and never partially. The destructor waits until no command can access memory any more, so
/// declare the queue after that memory.
class IoQueue {
 public:
  IoQueue() = default;
  IoQueue(const IoQueue&) = delete;
  IoQueue& operator=(const IoQueue&) = delete;
  virtual ~IoQueue() = default;

  /// Adds a command. `slot` must be below the queue's depth, and not in flight. The command may not
  /// start until the next `poll` or `wait`, so that commands are submitted in batches.
  virtual void push(unsigned slot, const Command& command) = 0;
  /// Returns the slot of a finished command, if there is one. Throws if the command failed.
  [[nodiscard]] virtual std::optional<unsigned> poll() = 0;
  /// Like `poll`, but blocks. At least one command must be in flight.
  [[nodiscard]] virtual unsigned wait() = 0;

  /// Runs one command and waits for it. No other command may be in flight.
  void run(const Command& command) {
    push(0, command);
    (void)wait();
  }
};

}  // namespace sluice::detail
