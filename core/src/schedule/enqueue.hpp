#pragma once

#include <sluice/stream.hpp>

#include "schedule/job.hpp"

namespace sluice::detail {

/// Puts an operation on one range into a stream, so that it runs after the stream's earlier work
/// and before its later work. Where no stream can wait for it, it runs before this returns.
[[nodiscard]] std::shared_ptr<Job> enqueue(Stream stream, std::unique_ptr<Operation> operation);

}  // namespace sluice::detail
