#pragma once

namespace sluice::detail {

/// How long a thread waits while all of a controller's queues are lent.
enum class QueueWait {
  /// Every wait of those who hold the queues has a deadline of its own.
  unlimited,
  /// As long as for a command. A stream waits for this thread, and the holder of the last queue may
  /// be stuck in the GPU's runtime until that stream has moved on.
  limited,
};

}  // namespace sluice::detail
