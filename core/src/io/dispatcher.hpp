#pragma once

#include <functional>

#include <sluice/request.hpp>
#include <sluice/stream.hpp>

namespace sluice::detail {

/// How many requests run at once; the rest queue.
inline constexpr unsigned most_async_requests = 16;

/// Runs `work` on a background thread once the work now in `after`, and any `earlier` request, has
/// ended. Requests start as they become ready, so one that is held back holds back no other. `work`
/// is destroyed before the request counts as finished.
Request dispatch(Stream after, const Request* earlier, std::function<Receipt()> work);

}  // namespace sluice::detail
