#pragma once

#include <deque>
#include <optional>

#include "device_io/cache_geometry.hpp"
#include "device_io/cached_range.hpp"
#include "device_io/kernel_session.hpp"
#include "storage/cache_validator.hpp"
#include "storage/change_watch.hpp"

namespace sluice::detail {

/// The state behind a `CacheService`: the cache's memory, a `KernelSession` that reads into the
/// cache's slots, and a watch on the storage that keeps lines from going stale.
class CacheSession {
 public:
  CacheSession(Stream stream, int concurrency, CachedRange range, const CacheOptions& options);
  CacheSession(const CacheSession&) = delete;
  CacheSession& operator=(const CacheSession&) = delete;
  ~CacheSession();

  /// Throws in a forked child.
  void require_own() const { reads_->require_own(); }
  [[nodiscard]] std::uint64_t size() const { return range_.bytes.size / range_.value_bytes; }
  [[nodiscard]] CacheFootprint footprint() const;
  [[nodiscard]] LineRange lines_to_prefetch(std::uint64_t first, std::uint64_t count) const;
  [[nodiscard]] const CacheLayout& begin(const std::function<void()>& fence);
  Receipt collect(KernelSession::Trigger trigger = KernelSession::Trigger::finish);
  [[nodiscard]] CacheStatistics statistics() const { return statistics_; }

 private:
  [[nodiscard]] Buffer allocate(std::size_t size) const;
  void open_rings();
  void drop_lines();
  void empty();
  void start_watching();
  /// The cache must be empty. Lines that are read afterwards are valid until `may_be_stale` is
  /// true.
  void revalidate();
  [[nodiscard]] bool may_be_stale() const;
  [[nodiscard]] CacheStatistics take_statistics();
  [[nodiscard]] CacheMisuse take_misuse() const;
  [[noreturn]] void fail_as(const CacheMisuse& misuse) const;

  Stream stream_;
  Device device_;
  Space space_;
  CachedRange range_;
  CacheGeometry geometry_;
  Buffer slots_;
  /// The table's entries, followed by the owner of each slot.
  Buffer table_;
  /// A `CacheState`, followed by the `CacheCounters` counters.
  Buffer shared_;
  std::unique_ptr<KernelSession> reads_;
  CacheLayout layout_;
  /// Created at the first use after `empty`. While there is no watch, the cache holds no lines.
  std::optional<ChangeWatch> watch_;
  /// One validator per file or block device that stores a part of the range.
  std::deque<CacheValidator> validators_;
  bool has_given_handle_ = false;
  /// The sums of the `CacheCounters` counters at the last `collect`.
  CacheCounters counted_;
  CacheStatistics statistics_;
};

}  // namespace sluice::detail
