#pragma once

#include <cstddef>
#include <memory>

#include "memory/device.hpp"

namespace sluice::detail {

/// Allocates host memory for a snapshot, pinned for `device`. It does not count against the pinned
/// limit. The runtime's own allocator zeroes small pages on one thread, which takes several times
/// as long.
[[nodiscard]] std::shared_ptr<std::byte> allocate_pinned_pages(Device device, std::size_t size);

}  // namespace sluice::detail
