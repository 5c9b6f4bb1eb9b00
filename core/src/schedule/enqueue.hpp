#pragma once

#include <sluice/stream.hpp>

#include "schedule/job.hpp"

namespace sluice::detail {

/// Enqueues a task in a stream, so that it runs after the stream's earlier work and before its
/// later work. If the stream cannot wait for the task, the task runs before this call returns.
[[nodiscard]] std::shared_ptr<Job> enqueue(Stream stream, std::unique_ptr<EnqueuedTask> task);

/// Runs a task on this thread, after the stream's earlier work. If `failure` is given, the job ends
/// with that error, and the task does not run.
[[nodiscard]] std::shared_ptr<Job> run_in_order(Order order, Stream stream,
                                                std::unique_ptr<Task> task,
                                                const std::optional<Error>& failure = std::nullopt);

}  // namespace sluice::detail
