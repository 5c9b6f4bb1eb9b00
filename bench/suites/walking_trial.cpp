#include "suites/walking_trial.hpp"

#include "base/fail.hpp"
#include "harness/page_cache.hpp"
#include "harness/statistics.hpp"

namespace sluice::bench {

WalkingTrial::WalkingTrial(const Case& point, Mode mode)
    : case_(point),
      storage_(point.target->open(mode)),
      inspector_(point.workspace->inspector(point.space)),
      memory_(point.workspace->buffer(point.space, point.requests_per_pass() * point.size)) {}

void WalkingTrial::next_window(std::uint64_t requests) {
  const std::uint64_t bytes = requests * case_.size;
  window_ = {case_.target->walk(bytes, buffer_alignment), bytes};
}

void WalkingTrial::set_cache_state() {
  if (case_.cache == Cache::warm) {
    load_into_cache(storage_, window_);
  } else {
    evict_from_cache(storage_);
  }
  cached_at_start_ = cached_fraction(storage_, window_);
  if (cached_at_start_) samples_["cached_fraction"].push_back(*cached_at_start_);
}

void WalkingTrial::close_window() {
  if (const auto cached = cached_fraction(storage_, window_)) {
    samples_["cached_fraction_end"].push_back(*cached);
  }
}

void WalkingTrial::require_cache_state(const Pass& pass) const {
  const bool cold = case_.cache == Cache::cold;
  const std::uint64_t due = cold ? window_.size : pass.receipt.uncached_bytes();
  // What rounding to blocks, or a late read-ahead, can explain.
  const std::uint64_t slack = window_.size / 50;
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

Figures WalkingTrial::take_figures() {
  Figures figures;
  for (const auto& [key, values] : std::exchange(samples_, {})) figures[key] = mean(values);
  return figures;
}

}  // namespace sluice::bench
