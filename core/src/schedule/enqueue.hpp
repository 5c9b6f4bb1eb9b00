#pragma once

#include <sluice/stream.hpp>

#include "schedule/job.hpp"

namespace sluice::detail {

/// Puts a task into a stream, so that it runs after the stream's earlier work and before its later
/// work. Where no stream can wait for it, it runs before this returns.
[[nodiscard]] std::shared_ptr<Job> enqueue(Stream stream, std::unique_ptr<EnqueuedTask> task);

/// Runs a task on this thread, after the stream's earlier work. With a `failure` it only ends so.
[[nodiscard]] std::shared_ptr<Job> run_in_order(Order order, Stream stream,
                                                std::unique_ptr<Task> task,
                                                const std::optional<Error>& failure = std::nullopt);

}  // namespace sluice::detail
