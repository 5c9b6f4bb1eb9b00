#include <sluice/resources.hpp>

#include "base/workers.hpp"
#include "io/uring_queue.hpp"
#include "memory/copy_stream.hpp"
#include "memory/pinned_pool.hpp"

namespace sluice {

void release_idle_resources() {
  detail::stop_idle_workers();
  detail::release_idle_rings();
  detail::CopyStream::release_idle();
  detail::release_idle_staging();
}

}  // namespace sluice
