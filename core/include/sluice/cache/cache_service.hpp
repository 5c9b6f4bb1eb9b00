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

inline constexpr std::size_t min_line_bytes = 512;
inline constexpr std::size_t max_line_bytes = std::size_t{1} << 20;

/// Zero leaves a number to Sluice.
struct CacheOptions {
  /// At least two lines. A cache is never larger than its array needs.
  std::size_t cache_bytes = 0;
  /// What a miss reads. It is rounded down, to a number of values that is a power of two.
  std::size_t line_bytes = 0;
  /// The host threads of the software controller.
  unsigned threads = 0;
  /// A kernel gives up once no read has had an answer for this long.
  std::chrono::milliseconds timeout = std::chrono::seconds(10);
};

/// A lookup is one value that is indexed, or one line that a copy touches.
struct CacheStatistics {
  /// Lookups that needed no read of their own. Some have waited for that of another thread.
  std::uint64_t hits = 0;
  /// Lookups that read their line.
  std::uint64_t misses = 0;
  /// Lines that `prefetch` read.
  std::uint64_t prefetches = 0;
  std::uint64_t evictions = 0;
  std::uint64_t bytes_read = 0;
  /// A value counts each time that it is used.
  std::uint64_t bytes_used = 0;

  /// Zero if nothing was used.
  [[nodiscard]] double read_over_used() const {
    return bytes_used == 0 ? 0 : static_cast<double>(bytes_read) / static_cast<double>(bytes_used);
  }
};

/// The memory of the execution space that a cache takes, in bytes.
struct CacheFootprint {
  std::size_t line_bytes = 0;
  std::size_t cache_bytes = 0;
  /// Eight for each line of the array.
  std::size_t table_bytes = 0;
};

namespace detail {

class CacheSession;

struct LineRange {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
};

/// The host's side of a `CachedArray`, which needs no Kokkos. `collect` and the destructor are for
/// a time when no kernel uses the cache.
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
  /// Those of the values' lines that a prefetch can keep. Throws if the array lacks any value.
  [[nodiscard]] LineRange lines_to_prefetch(std::uint64_t first, std::uint64_t count) const;

  /// For a kernel that is about to start. If the storage has changed since the last `collect`, this
  /// calls `fence` and then empties the cache.
  [[nodiscard]] const CacheLayout& layout(const std::function<void()>& fence);
  /// What the kernels have read since the last call. Throws what they met.
  Receipt collect();
  /// Of the kernels that the last `collect` was for; zeros if that threw.
  [[nodiscard]] CacheStatistics statistics() const;

 private:
  std::shared_ptr<CacheSession> session_;
};

}  // namespace detail
}  // namespace sluice
