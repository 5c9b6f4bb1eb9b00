#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include <sluice/array_file.hpp>
#include <sluice/cache/cache_memory.hpp>
#include <sluice/receipt.hpp>
#include <sluice/storage.hpp>
#include <sluice/stream.hpp>

namespace sluice {

/// The smallest nonzero value of `CacheOptions::line_bytes`.
inline constexpr std::size_t min_line_bytes = 512;
/// The largest value of `CacheOptions::line_bytes`.
inline constexpr std::size_t max_line_bytes = std::size_t{1} << 20;

/// Options for a CachedArray. Sluice chooses every count or size that is 0.
struct CacheOptions {
  /// The size of the cache in bytes, from 2 to 2^28 lines. A cache is never larger than its array
  /// needs. The default is a quarter of the GPU's free memory. On the host it is 1 GiB, or an
  /// eighth of the control group's memory if that is less.
  std::size_t cache_bytes = 0;

  /// The size in bytes of a cache line, which is what one miss reads. It must be between
  /// `min_line_bytes` and `max_line_bytes`, and is rounded down so that a line holds a power of two
  /// of elements. The default is 4 KiB. An array must have fewer than 2^32 lines.
  std::size_t line_bytes = 0;
  /// The number of host threads of the software controller, as in KernelOptions.
  unsigned threads = 0;
  /// How long a kernel waits while no read makes progress, before it fails with
  /// `KernelStatus::controller_lost`. It must be between 1 ms and 1 hour.
  std::chrono::milliseconds timeout = std::chrono::seconds(10);
};

/// The counters of a CachedArray, for the kernels between two calls of `finish()`.
///
/// A *lookup* is one element that a kernel indexes, or one line that `CachedValues::read()`
/// touches.
struct CacheStatistics {
  /// The number of lookups that did not read their line. That includes lookups that waited for
  /// another thread's read.
  std::uint64_t hits = 0;
  /// The number of lookups that read their line from the target.
  std::uint64_t misses = 0;
  /// The number of lines that `CachedArray::prefetch()` read.
  std::uint64_t prefetches = 0;
  /// The number of lines that were evicted to make room for others.
  std::uint64_t evictions = 0;
  /// The number of bytes read from the target.
  std::uint64_t bytes_read = 0;
  /// The number of bytes that kernels asked for. An element counts each time that it is used.
  std::uint64_t bytes_used = 0;

  /// Returns the read amplification, `bytes_read / bytes_used`, or 0 if no byte was used.
  [[nodiscard]] double read_over_used() const {
    return bytes_used == 0 ? 0 : static_cast<double>(bytes_read) / static_cast<double>(bytes_used);
  }
};

/// The sizes that a CachedArray has chosen. The cache and its table are in the memory of the
/// execution space.
struct CacheFootprint {
  /// The size of one cache line, in bytes.
  std::size_t line_bytes = 0;
  /// The size of all cache lines together, in bytes.
  std::size_t cache_bytes = 0;
  /// The size of the lookup table, which has 8 bytes per line of the array.
  std::size_t table_bytes = 0;
};

namespace detail {

class CacheSession;

struct LineRange {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
};

/// The host side of a `CachedArray`, which needs no Kokkos. No kernel may be using the cache during
/// `collect` or the destructor.
class CacheService {
 public:
  /// The kernels run on the device of `stream`, which runs `concurrency` threads at once.
  CacheService(Stream stream, int concurrency, const Storage& storage, std::uint64_t offset,
               std::uint64_t count, std::size_t value_bytes, const CacheOptions& options);
  CacheService(Stream stream, int concurrency, const StoredArray& array, ValueType type,
               const CacheOptions& options);
  CacheService(const CacheService&) = delete;
  CacheService& operator=(const CacheService&) = delete;
  ~CacheService();

  [[nodiscard]] std::uint64_t size() const;
  [[nodiscard]] CacheFootprint footprint() const;
  /// Returns the lines that hold the given elements, cut to as many as a prefetch can keep in the
  /// cache. Throws if the elements extend past the end of the array.
  [[nodiscard]] LineRange lines_to_prefetch(std::uint64_t first, std::uint64_t count) const;

  /// Returns the state to pass to a kernel that is about to start. If the target may have changed
  /// since the last `collect`, this calls `fence` and then empties the cache.
  [[nodiscard]] const CacheLayout& layout(const std::function<void()>& fence);
  /// Returns the receipt of the kernels since the last call, or throws their first failure.
  Receipt collect();
  /// Returns the counters of the kernels that the last `collect` covered, or zeros if it threw.
  [[nodiscard]] CacheStatistics statistics() const;

 private:
  std::shared_ptr<CacheSession> session_;
};

}  // namespace detail
}  // namespace sluice
