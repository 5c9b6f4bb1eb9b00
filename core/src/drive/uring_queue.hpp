#pragma once

#include <memory>
#include <string>

#include "drive/drive.hpp"

// io_uring as an IoQueue. The functions here throw `unavailable` if io_uring is forbidden.
namespace sluice::detail {

/// A registered buffer serves one queue at a time, of at most this depth. Other queues treat the
/// buffer as unregistered memory.
inline constexpr unsigned registered_ring_depth = 128;

/// Each io_uring takes a file descriptor that the program may need. So the process keeps at most
/// this many idle rings, and at most this many rings for registered buffers.
inline constexpr unsigned most_kept_rings = 16;

/// One io_uring, which can serve several files.
class FileQueue : public IoQueue {
 public:
  /// Directs later commands to this file. `name` is for error messages, and must outlive the queue.
  virtual void select_file(int fd, const std::string& name) = 0;
};

/// Opens a queue whose commands initially go to `fd`. `buffer` is null or a result of
/// `register_with_uring`.
[[nodiscard]] std::unique_ptr<FileQueue> open_uring_queue(int fd, const std::string& name,
                                                          unsigned depth, PreparedBuffer* buffer);
/// Returns null if `most_kept_rings` buffers are already registered. Requests also work without a
/// registration.
[[nodiscard]] std::unique_ptr<PreparedBuffer> register_with_uring(ConstSpan buffer);

void release_idle_rings();

}  // namespace sluice::detail
