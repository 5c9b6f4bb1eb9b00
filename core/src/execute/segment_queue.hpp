#pragma once

#include <memory>
#include <vector>

#include "drive/splitting_queue.hpp"
#include "execute/execution.hpp"

namespace sluice::detail {

/// Moves pieces of a transfer through its volume's queues, as one command for each run of a piece.
class SegmentQueue {
 public:
  /// `buffer`, if given, holds all the memory.
  SegmentQueue(const Execution& execution, const Step& step, unsigned depth,
               PreparedBuffer* buffer);

  /// With no `packed` memory, the piece goes in place. `buffer` is as in a `Command`.
  void push(unsigned slot, Extent piece, std::byte* packed = nullptr,
            PreparedBuffer* buffer = nullptr);
  [[nodiscard]] std::optional<unsigned> poll() { return queue_->poll(); }
  [[nodiscard]] unsigned wait() { return queue_->wait(); }

 private:
  const Transfer& transfer_;
  /// Every piece is one command, and `queue_` is the volume's own.
  bool is_one_run_;
  std::unique_ptr<IoQueue> queue_;
};

}  // namespace sluice::detail
