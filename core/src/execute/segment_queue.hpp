#pragma once

#include <memory>
#include <vector>

#include "drive/splitting_queue.hpp"
#include "execute/execution.hpp"

namespace sluice::detail {

/// Moves the pieces of a transfer through the volume's queues, with one command per contiguous run.
class SegmentQueue {
 public:
  /// `buffer`, if given, contains all of the memory.
  SegmentQueue(const Execution& execution, const Step& step, unsigned depth,
               PreparedBuffer* buffer);

  /// If `packed` is null, the drive accesses the transfer's memory directly. For `buffer`, see
  /// `Command::buffer`.
  void push(unsigned slot, Extent piece, std::byte* packed = nullptr,
            PreparedBuffer* buffer = nullptr);
  [[nodiscard]] std::optional<unsigned> poll() { return queue_->poll(); }
  [[nodiscard]] unsigned wait() { return queue_->wait(); }

 private:
  const Transfer& transfer_;
  /// Whether every piece is one command, so that `queue_` needs no splitting layer.
  bool is_one_run_;
  std::unique_ptr<IoQueue> queue_;
};

}  // namespace sluice::detail
