#pragma once

#include <sluice/cache/cache_service.hpp>
#include <sluice/kernel/kernel_service.hpp>

#include "memory/device.hpp"

namespace sluice::detail {

/// How large the parts of a cache are. Throws for options that are past a limit.
struct CacheGeometry {
  /// `usual_cache_bytes` is for options that name no size.
  CacheGeometry(std::uint64_t value_count, std::size_t value_bytes, int concurrency,
                std::size_t usual_cache_bytes, const CacheOptions& options);

  std::uint32_t line_shift;
  std::uint32_t line_bytes;
  std::uint32_t lines;
  std::uint32_t slots;
  std::uint32_t trial_slots;
  std::uint32_t tallies;
  KernelOptions rings;
};

/// A quarter of what is free on a GPU. The host has the page cache too, and so takes little.
[[nodiscard]] std::size_t usual_cache_bytes(Device device);

}  // namespace sluice::detail
