#pragma once

#include <sluice/stream.hpp>

#include "schedule/job.hpp"

namespace sluice::detail {

/// Runs a task on the workers once the work that is now in `after` has finished. Requests start as
/// they become ready, so a waiting request never delays a request on another stream.
[[nodiscard]] std::shared_ptr<Job> schedule(Stream after, std::unique_ptr<Task> task);

}  // namespace sluice::detail
