#pragma once

#include <map>
#include <optional>
#include <vector>

#include <sluice/storage.hpp>

#include "base/sizes.hpp"
#include "harness/page_cache.hpp"
#include "harness/row.hpp"
#include "suites/sweep.hpp"

namespace sluice::bench {

/// Puts a target into a row's cache state (warm or cold) before each pass, and verifies that the
/// pass ran in that state. An `nvme:` drive has no page cache, and is always cold.
class CacheControl {
 public:
  CacheControl(const Storage& storage, Cache cache);
  CacheControl(const CacheControl&) = delete;
  CacheControl& operator=(const CacheControl&) = delete;
  ~CacheControl();

  /// Loads `range` into the page cache, or evicts the file, without recording any figure.
  void set(detail::Extent range);
  /// Like `set`, and records how much of `range` is cached. Nothing may access the target between
  /// this call and the timed part.
  void begin_pass(detail::Extent range);
  void end_pass();

  // These two throw `unavailable` if the kernel's counters contradict the row's cache state or the
  // receipts of its reads. If there is no evidence either way, the row runs and is marked
  // `cache_unproven`.
  void require_for_reads(const Pass& pass);
  void require_for_writes();

  [[nodiscard]] Figures take_figures();

 private:
  void note(const char* figure, std::optional<double> value);
  void require_no_cached_start(double tolerated) const;

  Storage storage_;
  Cache cache_;
  bool has_cache_;
  ReadCount read_count_;
  bool is_unproven_ = false;
  detail::Extent range_;
  std::optional<double> cached_at_start_;
  std::map<std::string, std::vector<double>> samples_;
};

}  // namespace sluice::bench
