#pragma once

#include <sluice/stream.hpp>

#include "schedule/job.hpp"

namespace sluice::detail {

/// Has the workers run a task once the work now in `after` has ended. Requests start as they
/// become ready, so one that is held back holds back none on another stream.
[[nodiscard]] std::shared_ptr<Job> schedule(Stream after, std::unique_ptr<Task> task);

}  // namespace sluice::detail
