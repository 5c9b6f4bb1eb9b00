#pragma once

#include <cstddef>

// Copy routines for data that is not in a CPU cache. The hardware prefetcher stops at each page
// boundary, which limits `memcpy` to about half the bandwidth of these routines.
namespace sluice::detail {

/// Copies with software prefetching and ordinary stores, which leave the data in the CPU caches.
void prefetching_copy(std::byte* to, const std::byte* from, std::size_t size);

/// Copies with non-temporal stores, if the CPU has them. The stores are ordered before later
/// stores.
void streaming_copy(std::byte* to, const std::byte* from, std::size_t size);

}  // namespace sluice::detail
