#pragma once

#include <functional>
#include <optional>

#include <sluice/cache/cache_service.hpp>
#include <sluice/registration.hpp>

#include "kernels/kernel_access.hpp"
#include "suites/cache_control.hpp"
#include "suites/plan.hpp"

// Code shared by the suites whose kernels do their own I/O: `kernel`, `cache` and `graph`.
namespace sluice::bench {

/// Visits each target with each space that kernels can use, and records the other combinations as
/// unavailable.
void for_each_kernel_case(Plan& plan, std::string_view suite,
                          const std::function<void(const Case&)>& visit);

struct AccessCase {
  Case point;
  KernelAccess access;
  /// For `KernelAccess::cached`: the size of the cache in bytes.
  std::uint64_t capacity = 0;

  [[nodiscard]] RowName name(std::string_view suite) const;
  /// The line size is the case's `piece`, or `usual_line_bytes` if that is 0.
  [[nodiscard]] CacheOptions cache_options(std::size_t usual_line_bytes) const;
};

/// The access methods that the user asked for and that the target allows. `usual_capacities` are
/// the default cache sizes for `cached`.
[[nodiscard]] std::vector<AccessCase> access_cases_of(
    Plan& plan, std::string_view suite, const Case& point,
    const std::vector<std::uint64_t>& usual_capacities);

/// Records the cache's actual size and line size, which may be smaller than the row asked for.
inline void note_footprint(const CacheFootprint& footprint, Figures& figures) {
  figures["cache_bytes"] = static_cast<double>(footprint.cache_bytes);
  figures["line_bytes"] = static_cast<double>(footprint.line_bytes);
}

/// Prepares the first `bytes` of a target for an access method, and keeps them in the row's cache
/// state.
class AccessSource {
 public:
  /// Unless `reads_in_passes` is true, the page cache is not checked in each pass. The check can
  /// take far longer than a pass that reads nothing.
  AccessSource(const AccessCase& access_case, std::uint64_t bytes, bool reads_in_passes);

  [[nodiscard]] const Storage& storage() const { return storage_; }
  /// The address of the bytes, for `resident` and `mapped`.
  [[nodiscard]] const std::byte* in_memory() const { return in_memory_; }
  /// The receipt after a kernel has used `bytes` bytes in place. It is empty except for `mapped`.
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
