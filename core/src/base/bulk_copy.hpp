#pragma once

#include <cstddef>

// Copies of bytes that are in no cache. The CPU's own prefetcher stops at the end of each page,
// which holds `memcpy` to about half of the rate that these reach.
namespace sluice::detail {

/// Leaves the bytes in the CPU's caches.
void prefetching_copy(std::byte* to, const std::byte* from, std::size_t size);

/// Stores the bytes past the caches, where the CPU can. They are ordered before later stores.
void streaming_copy(std::byte* to, const std::byte* from, std::size_t size);

}  // namespace sluice::detail
