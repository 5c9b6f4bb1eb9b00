#include "suites/cache_control.hpp"

#include "base/fail.hpp"
#include "harness/page_cache.hpp"
#include "harness/statistics.hpp"

namespace sluice::bench {

CacheControl::CacheControl(const Storage& storage, Cache cache)
    : storage_(storage), cache_(cache), has_cache_(has_page_cache(storage)) {}

CacheControl::~CacheControl() {
  // Checks fill the cache in small folios, which would slow the rows that come later.
  if (cache_ == Cache::cold) evict_from_cache(storage_);
}

void CacheControl::set(detail::Extent range) const {
  if (cache_ == Cache::warm) {
    load_into_cache(storage_, range);
  } else {
    evict_from_cache(storage_);
  }
}

std::optional<double> CacheControl::sample(const char* figure) {
  const auto cached = cached_fraction(storage_, range_);
  if (cached) samples_[figure].push_back(*cached);
  return cached;
}

void CacheControl::begin_pass(detail::Extent range) {
  range_ = range;
  set(range);
  cached_at_start_ = sample("cached_fraction");
}

void CacheControl::end_pass() { sample("cached_fraction_end"); }

void CacheControl::require_for_reads(const Pass& pass) const {
  if (!has_cache_) return;
  const bool cold = cache_ == Cache::cold;
  const std::uint64_t due = cold ? pass.bytes : pass.receipt.uncached_bytes();
  // What rounding to blocks, or a late read-ahead, can explain.
  const std::uint64_t slack = pass.bytes / 50;
  if (pass.storage_read_bytes + slack < due) {
    detail::fail(ErrorKind::unavailable,
                 "{}: the kernel did not read the bytes from storage (tmpfs, holes, compression, "
                 "or pages that another program has mapped)",
                 cold ? "cannot be made cold" : "would not measure the drive");
  }
  // The count is the whole process's, so it can hold a few pages of the program itself.
  if (!cold && pass.storage_read_bytes > due + slack + detail::mib) {
    detail::fail(ErrorKind::unavailable,
                 "cannot be made warm: the range does not stay in the page cache");
  }
}

void CacheControl::require_for_writes() const {
  if (has_cache_ && cache_ == Cache::cold && cached_at_start_ != 0.0) {
    detail::fail(ErrorKind::unavailable, "cannot be made cold: the kernel keeps the pages cached");
  }
}

Figures CacheControl::take_figures() {
  Figures figures;
  for (const auto& [key, values] : std::exchange(samples_, {})) figures[key] = mean(values);
  return figures;
}

}  // namespace sluice::bench
