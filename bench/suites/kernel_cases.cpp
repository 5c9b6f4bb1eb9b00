#include "suites/kernel_cases.hpp"

#include <algorithm>

#include <sluice/transfer.hpp>

#include "base/fail.hpp"
#include "kernels/kokkos_runtime.hpp"
#include "memory/runtime.hpp"

namespace sluice::bench {

void for_each_kernel_case(Plan& plan, std::string_view suite,
                          const std::function<void(const Case&)>& visit) {
  const std::vector<Cache>& caches = plan.sweep().caches;
  for (const Space space : plan.usable_spaces(suite)) {
    if (auto reason = why_no_kernels(space)) {
      plan.leave_out(RowName(suite).with("space", to_string(space)), std::move(*reason));
      continue;
    }
    for (std::uint64_t index = 0; index < plan.targets().size(); ++index) {
      BenchTarget& target = plan.targets()[index];
      const Cache cache = target.has_page_cache() ? Cache::warm : Cache::cold;
      if (caches.empty() || std::ranges::count(caches, cache) > 0) {
        visit({&target, index, space, cache, 0, {}, &plan.workspace()});
      } else {
        plan.leave_out(RowName(suite).with("target", index).with("space", to_string(space)),
                       "kernels are measured on a warm file, or on a drive, which is cold");
      }
    }
  }
}

RowName AccessCase::name(std::string_view suite) const {
  const RowName name = point.name(suite, to_string(access));
  return access == KernelAccess::cached ? name.with("capacity", capacity) : name;
}

CacheOptions AccessCase::cache_options(std::size_t usual_line_bytes) const {
  const std::size_t line = point.options.piece != 0 ? point.options.piece : usual_line_bytes;
  if (line > max_line_bytes || capacity < 2 * line) {
    detail::fail(ErrorKind::unavailable,
                 "a cache needs room for two lines, and a line has at most {} bytes",
                 max_line_bytes);
  }
  return {.cache_bytes = capacity, .line_bytes = line, .threads = point.options.threads};
}

std::vector<AccessCase> access_cases_of(Plan& plan, std::string_view suite, const Case& point,
                                        const std::vector<std::uint64_t>& usual_capacities) {
  if (point.space != detail::space_with(backend_of(point.space), detail::MemoryKind::device)) {
    plan.leave_out(point.name(suite), "a cache lies in the memory of the kernel's own device");
    return {};
  }
  const Sweep& sweep = plan.sweep();
  const auto is_asked_for = [&](Path path) {
    return sweep.paths.empty() || std::ranges::count(sweep.paths, path) > 0;
  };
  const std::array<std::uint64_t, 1> usual{0};
  std::vector<AccessCase> cases;
  if (is_asked_for(Path::automatic)) cases.push_back({point, KernelAccess::resident});
  if (is_asked_for(Path::mapped) && !point.target->is_controller())
    cases.push_back({point, KernelAccess::mapped});
  for (const std::uint64_t threads : chosen_or(sweep.threads, usual)) {
    Case tuned = point;
    tuned.options.threads = static_cast<unsigned>(threads);
    if (is_asked_for(Path::direct)) cases.push_back({tuned, KernelAccess::direct});
    if (!is_asked_for(Path::automatic)) continue;
    for (const std::uint64_t line : chosen_or(sweep.pieces, usual)) {
      tuned.options.piece = line;
      for (const std::uint64_t capacity : chosen_or(sweep.capacities, usual_capacities))
        cases.push_back({tuned, KernelAccess::cached, capacity});
    }
  }
  return cases;
}

AccessSource::AccessSource(const AccessCase& access_case, std::uint64_t bytes, bool reads_in_passes)
    : storage_(access_case.point.target->open(Mode::read)), bytes_(bytes) {
  const Case& point = access_case.point;
  // Set the cache state first: the emulated controller maps a file only if it is cached when the
  // controller starts.
  page_cache_.emplace(storage_, point.cache).set({0, bytes});
  if (!reads_in_passes) page_cache_.reset();
  if (access_case.access == KernelAccess::resident) {
    if (point.space == Space::host)
      detail::require_room_in_container(2 * bytes, "a resident array");
    in_memory_ = copy_.emplace(point.space, bytes).data();
    read(*copy_, storage_);
  } else if (access_case.access == KernelAccess::mapped) {
    mapping_.emplace(storage_, point.space, 0, bytes);
    in_memory_ = static_cast<const std::byte*>(mapping_->mapping(backend_of(point.space)).data());
  }
}

Receipt AccessSource::receipt_for(std::uint64_t bytes) const {
  Receipt receipt;
  if (!mapping_) return receipt;
  mapping_->check();
  receipt.add(Route::mapped, bytes);
  return receipt;
}

void AccessSource::begin_pass() {
  if (page_cache_) page_cache_->begin_pass({0, bytes_});
}

void AccessSource::end_pass(const Pass& pass, const std::optional<CacheStatistics>& statistics) {
  if (page_cache_) {
    page_cache_->end_pass();
    page_cache_->require_for_reads(pass);
  }
  if (!statistics) return;
  if (!sum_) sum_.emplace();
  for (const auto count : {&CacheStatistics::hits, &CacheStatistics::misses,
                           &CacheStatistics::bytes_read, &CacheStatistics::bytes_used})
    *sum_.*count += *statistics.*count;
}

Figures AccessSource::take_figures() {
  Figures figures = page_cache_ ? page_cache_->take_figures() : Figures{};
  if (const auto sum = std::exchange(sum_, std::nullopt)) {
    figures["hit_fraction"] =
        static_cast<double>(sum->hits) / static_cast<double>(sum->hits + sum->misses);
    figures["read_over_used"] = sum->read_over_used();
  }
  return figures;
}

}  // namespace sluice::bench
