#include <sluice/resources.hpp>

#include "base/workers.hpp"
#include "drive/uring_queue.hpp"
#include "memory/device_context.hpp"
#include "memory/pinned_pool.hpp"
#include "schedule/gate_pool.hpp"
#include "storage/lookup_mapping.hpp"

namespace sluice {

void set_pinned_limit(std::size_t bytes) {
  if (bytes < min_pinned_limit) {
    detail::fail(ErrorKind::invalid_argument, "the pinned limit must be at least {} bytes, not {}",
                 min_pinned_limit, bytes);
  }
  // A gate's size depends on the limit at its creation, so idle gates are released.
  if (bytes != pinned_limit()) detail::release_idle_gates();
  detail::set_pinned_cap(bytes);
}

void release_idle_resources() {
  detail::stop_idle_workers();
  detail::DeviceContext::release_idle();
  detail::release_idle_rings();
  detail::release_idle_staging();
  detail::LookupMapping::release_all();
}

}  // namespace sluice
