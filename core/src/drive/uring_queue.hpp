#pragma once

#include <memory>
#include <string>

#include "drive/drive.hpp"

// io_uring as an IoQueue. Each of these throws `unavailable` where it is forbidden.
namespace sluice::detail {

/// A registered buffer serves one queue at a time, of at most this depth. Others work as usual.
inline constexpr unsigned registered_ring_depth = 128;

/// Each io_uring takes a descriptor, which the program may need. So the process keeps at most this
/// many that are idle, and as many again for registered buffers.
inline constexpr unsigned most_kept_rings = 16;

/// One io_uring, which can serve several files.
class FileQueue : public IoQueue {
 public:
  /// Later commands go to this file. `name` is for messages, and outlives the queue.
  virtual void turn_to(int fd, const std::string& name) = 0;
};

/// It starts out turned to `fd`. `buffer` is null or from `register_with_uring`.
[[nodiscard]] std::unique_ptr<FileQueue> open_uring_queue(int fd, const std::string& name,
                                                          unsigned depth, PreparedBuffer* buffer);
/// Null if `most_kept_rings` buffers are registered already. Requests work as well without.
[[nodiscard]] std::unique_ptr<PreparedBuffer> register_with_uring(ConstSpan buffer);

void release_idle_rings();

}  // namespace sluice::detail
