#pragma once

#include <functional>
#include <optional>

#include <sluice/cache/cache_service.hpp>
#include <sluice/registration.hpp>

#include "kernels/way.hpp"
#include "suites/cache_control.hpp"
#include "suites/plan.hpp"

// What the suites whose kernels read for themselves share.
namespace sluice::bench {

/// Visits each target with each space that kernels can work on, and notes the others.
void for_each_kernel_case(Plan& plan, std::string_view suite,
                          const std::function<void(const Case&)>& visit);

struct WayCase {
  Case point;
  Way way;
  /// For `Way::cached`: the cache's bytes.
  std::uint64_t capacity = 0;

  [[nodiscard]] RowName name(std::string_view suite) const;
  /// The case's `piece` is the line.
  [[nodiscard]] CacheOptions cache_options(std::size_t usual_line_bytes) const;
};

/// The ways that were asked for and that the target allows. `usual_capacities` are for `cached`.
[[nodiscard]] std::vector<WayCase> ways_of(Plan& plan, std::string_view suite, const Case& point,
                                           const std::vector<std::uint64_t>& usual_capacities);

/// A cache may be smaller than its row asked for, and its lines shorter.
inline void note_footprint(const CacheFootprint& footprint, Figures& figures) {
  figures["cache_bytes"] = static_cast<double>(footprint.cache_bytes);
  figures["line_bytes"] = static_cast<double>(footprint.line_bytes);
}

/// The first `bytes` of a target, made ready for a way, and held to the row's cache state.
class WaySource {
 public:
  /// A look at the page cache can take far longer than a pass that does not depend on it.
  WaySource(const WayCase& way_case, std::uint64_t bytes, bool reads_in_passes);

  [[nodiscard]] const Storage& storage() const { return storage_; }
  /// Where a kernel finds them, for `resident` and `mapped`.
  [[nodiscard]] const std::byte* in_memory() const { return in_memory_; }
  /// For those two ways, once a kernel has used this many bytes.
  [[nodiscard]] Receipt receipt_for(std::uint64_t bytes) const;

  void begin_pass();
  void end_pass(const Pass& pass, const std::optional<CacheStatistics>& statistics);
  [[nodiscard]] Figures take_figures();

 private:
  Storage storage_;
  std::uint64_t bytes_;
  std::optional<CacheControl> page_cache_;
  std::optional<Buffer> copy_;
  std::optional<Registration> mapping_;
  const std::byte* in_memory_ = nullptr;
  std::optional<CacheStatistics> sum_;
};

}  // namespace sluice::bench
