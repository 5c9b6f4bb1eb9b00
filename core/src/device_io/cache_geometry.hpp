#pragma once

#include <sluice/cache/cache_service.hpp>
#include <sluice/kernel/kernel_service.hpp>

#include "memory/device.hpp"

namespace sluice::detail {

/// The sizes of a cache's parts. The constructor throws if an option exceeds a limit.
struct CacheGeometry {
  /// `usual_cache_bytes` is the cache size to use if the options give none.
  CacheGeometry(std::uint64_t value_count, std::size_t value_bytes, int concurrency,
                std::size_t usual_cache_bytes, const CacheOptions& options);

  std::uint32_t line_shift;
  std::uint32_t line_bytes;
  std::uint32_t lines;
  std::uint32_t slots;
  std::uint32_t probation_slots;
  std::uint32_t tallies;
  KernelOptions rings;
};

/// Returns the default cache size. On a GPU it is a quarter of the free memory. On the host it is
/// small, since the host also has the page cache.
[[nodiscard]] std::size_t usual_cache_bytes(Device device);

}  // namespace sluice::detail
