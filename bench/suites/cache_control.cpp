#include "suites/cache_control.hpp"

#include "base/fail.hpp"
#include "harness/statistics.hpp"

namespace sluice::bench {

CacheControl::CacheControl(const Storage& storage, Cache cache)
    : storage_(storage),
      cache_(cache),
      has_cache_(has_page_cache(storage)),
      read_count_(read_count_of(storage)) {}

CacheControl::~CacheControl() {
  try {
    await_read_ahead(storage_, range_.end());
    // The checks fill the page cache with small folios, which would slow later rows.
    if (cache_ == Cache::cold) evict_from_cache(storage_);
  } catch (const Error&) {
    // Every pass of writes ends with its own sync, which has already reported this error.
  }
}

void CacheControl::set(detail::Extent range) {
  const std::uint64_t last_end = std::exchange(range_, range).end();
  if (cache_ == Cache::warm) {
    load_into_cache(storage_, range);
  } else {
    await_read_ahead(storage_, last_end);
    evict_from_cache(storage_);
  }
}

void CacheControl::note(const char* figure, std::optional<double> value) {
  if (value) samples_[figure].push_back(*value);
}

void CacheControl::begin_pass(detail::Extent range) {
  // Read-ahead of scattered reads can be anywhere in the file, and may arrive after an eviction, so
  // retry.
  int tries_left = cache_ == Cache::cold ? 4 : 1;
  do {
    set(range);
    cached_at_start_ = cached_fraction(storage_, range);
  } while (cached_at_start_.value_or(0) > 0 && --tries_left > 0);
  note("cached_fraction", cached_at_start_);
}

void CacheControl::end_pass() { note("cached_fraction_end", cached_fraction(storage_, range_)); }

void CacheControl::require_no_cached_start(double tolerated) const {
  if (cache_ == Cache::cold && cached_at_start_.value_or(0) > tolerated)
    detail::fail(ErrorKind::unavailable, "cannot be made cold: the kernel keeps the pages cached");
}

void CacheControl::require_for_reads(const Pass& pass) {
  if (!has_cache_) return;
  const bool cold = cache_ == Cache::cold;
  const std::uint64_t due = cold ? pass.bytes : pass.receipt.uncached_bytes();
  // The discrepancy that rounding to blocks, or a late read-ahead, can explain.
  constexpr double tolerated = 0.02;
  const auto slack = static_cast<std::uint64_t>(tolerated * static_cast<double>(pass.bytes));
  const bool falls_short = pass.storage_read_bytes + slack < due;
  if (read_count_ == ReadCount::meaningless || (read_count_ != ReadCount::exact && falls_short)) {
    require_no_cached_start(tolerated);
    is_unproven_ = true;
    return;
  }
  if (falls_short) {
    detail::fail(ErrorKind::unavailable,
                 "{}: the kernel did not read the bytes from storage (tmpfs, holes, compression, "
                 "or pages that another program has mapped)",
                 cold ? "cannot be made cold" : "would not measure the drive");
  }
  // Read-ahead beyond the range can inflate the count, and hide bytes that came from the cache.
  if (pass.receipt.uncached_bytes() < pass.bytes) require_no_cached_start(tolerated);
  // The count covers the whole process, so it can include a few pages of the program itself.
  const std::uint64_t may_bypass = pass.receipt.bytes(Route::direct_unproven);
  if (!cold && pass.storage_read_bytes > due + may_bypass + slack + detail::mib) {
    detail::fail(ErrorKind::unavailable,
                 "cannot be made warm: the range does not stay in the page cache");
  }
}

void CacheControl::require_for_writes() {
  if (!has_cache_) return;
  require_no_cached_start(0);
  is_unproven_ |= read_count_ == ReadCount::meaningless || !cached_at_start_;
}

Figures CacheControl::take_figures() {
  Figures figures;
  for (const auto& [key, values] : std::exchange(samples_, {})) figures[key] = mean(values);
  if (std::exchange(is_unproven_, false)) figures["cache_unproven"] = 1;
  return figures;
}

}  // namespace sluice::bench
