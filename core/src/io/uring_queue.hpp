#pragma once

#include <memory>
#include <string>

#include "io/target.hpp"

// io_uring as an IoQueue. Each of these throws `unavailable` where it is forbidden.
namespace sluice::detail {

/// A registered buffer serves one queue at a time, of at most this depth. Others work as usual.
inline constexpr unsigned registered_ring_depth = 128;

/// `name` is for messages, and outlives the queue. `buffer` is null or from `register_with_uring`.
[[nodiscard]] std::unique_ptr<IoQueue> open_uring_queue(int fd, const std::string& name,
                                                        unsigned depth, PreparedBuffer* buffer);
[[nodiscard]] std::unique_ptr<PreparedBuffer> register_with_uring(ConstSpan buffer);

void release_idle_rings();

}  // namespace sluice::detail
