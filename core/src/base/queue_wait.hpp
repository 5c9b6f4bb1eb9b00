#pragma once

namespace sluice::detail {

/// How long a thread waits for an NVMe queue while all of the controller's queues are in use.
enum class QueueWait {
  /// No timeout is needed, since the threads that hold the queues have timeouts of their own.
  unlimited,
  /// At most the command timeout. This is for a thread that a GPU stream waits for: the holder of
  /// the last queue may be blocked in the GPU runtime until that stream proceeds.
  limited,
};

}  // namespace sluice::detail
