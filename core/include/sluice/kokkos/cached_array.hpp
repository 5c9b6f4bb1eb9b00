#pragma once

// A stored array that kernels index, through a cache in the memory of their execution space.

#include <cstdint>
#include <functional>
#include <memory>
#include <type_traits>

#include <sluice/cache/cache_access.hpp>
#include <sluice/cache/cache_service.hpp>
#include <sluice/kokkos/containers.hpp>
#include <sluice/kokkos/kokkos_team.hpp>
#include <sluice/kokkos/view_transfer.hpp>

namespace sluice {

/// What a kernel captures. Any thread may make any call at any time, but for the one with a team.
/// Indices count values. What cannot be read is zeros, and makes `finish()` throw.
template <class Value>
class CachedValues {
 public:
  using value_type = Value;

  CachedValues() = default;
  explicit CachedValues(const detail::CacheLayout& layout) : layout_(layout) {}

  KOKKOS_FUNCTION std::uint64_t size() const { return layout_.value_count; }

  SLUICE_ENGINE_CALL Value operator()(std::uint64_t index) const {
    return Access(detail::Cohort(), layout_).template value_at<Value>(index);
  }

  /// This thread fills a contiguous, row-major View with the values from `first` on.
  template <detail::KokkosView View>
  SLUICE_ENGINE_CALL KernelStatus read(const View& row, std::uint64_t first) const {
    return read(start_of(row), first, detail::value_count(row));
  }
  SLUICE_ENGINE_CALL KernelStatus read(Value* row, std::uint64_t first, std::uint64_t count) const {
    return Access(detail::Cohort(), layout_).read(reinterpret_cast<std::byte*>(row), first, count);
  }

  /// The same for a team, all of whose threads name the same. On return all can use the values. All
  /// get the same status, which is that of `status()`.
  template <class Member, detail::KokkosView View>
  SLUICE_ENGINE_CALL KernelStatus read(const Member& team, const View& row,
                                       std::uint64_t first) const {
    const detail::KokkosTeam<Member> threads{team};
    threads.barrier();
    (void)Access(detail::Cohort(), layout_)
        .read(reinterpret_cast<std::byte*>(start_of(row)), first, detail::value_count(row),
              threads.rank(), threads.size());
    threads.barrier();
    const KernelStatus leaders = threads.rank() == 0 ? status() : KernelStatus::ok;
    return static_cast<KernelStatus>(threads.share(static_cast<std::uint64_t>(leaders)));
  }

  /// What any thread has met since the last `finish()`. A loop that ends only at some value should
  /// end unless this is `ok`.
  KOKKOS_FUNCTION KernelStatus status() const { return detail::failure_of(layout_); }

 private:
  using Access = detail::CacheAccess<detail::Cohort>;

  /// Null for a View whose values do not follow each other as the array's do.
  template <class View>
  KOKKOS_FUNCTION static Value* start_of(const View& row) {
    static_assert(std::is_same_v<typename View::value_type, Value>,
                  "the View must have the CachedArray's value type, and not be constant");
    std::size_t stride = 1;
    for (int axis = detail::rank_of<View> - 1; axis >= 0; stride *= row.extent(axis--)) {
      if (row.extent(axis) > 1 && row.stride(axis) != stride) return nullptr;
    }
    return row.data();
  }

  detail::CacheLayout layout_;
};

namespace detail {

struct PrefetchKernel {
  KOKKOS_FUNCTION void operator()(std::int64_t line) const {
    CacheAccess(Cohort(), layout).prefetch(static_cast<std::uint32_t>(line));
  }
  CacheLayout layout;
};

template <ExecutionSpace Exec>
void launch_prefetch(const Exec& exec, const CacheLayout& layout, LineRange lines) {
  using Policy = Kokkos::RangePolicy<Exec, Kokkos::IndexType<std::int64_t>>;
  Kokkos::parallel_for("sluice::CachedArray::prefetch",
                       Policy(exec, lines.first, std::int64_t{lines.first} + lines.count),
                       PrefetchKernel{layout});
}

}  // namespace detail

/// Lets kernels on `exec` read an array that need not fit their memory. The cache stays warm from
/// one kernel to the next. Its end prints a failure that no `finish()` has thrown.
template <class Value>
class CachedArray {
  static_assert(!std::is_const_v<Value>, "a CachedArray is read-only already");
  static_assert(std::is_trivially_destructible_v<Value>, "the values are copied as bytes");

 public:
  /// `count` values, of which the first is at byte `offset`.
  template <detail::ExecutionSpace Exec>
  CachedArray(const Exec& exec, const Storage& storage, std::uint64_t offset, std::uint64_t count,
              const CacheOptions& options = {})
      : held_(Held::make(exec, storage, offset, count, sizeof(Value), options)) {}

  /// All of `array`, row-major. One with checksums is read once now, unless it is `unchecked()`.
  template <detail::ExecutionSpace Exec>
  CachedArray(const Exec& exec, const StoredArray& array, const CacheOptions& options = {})
      : held_(Held::make(exec, array, detail::stored_type_of<std::remove_cv_t<Value>>(), options)) {
  }

  CachedArray(CachedArray&&) noexcept = default;
  CachedArray& operator=(CachedArray&&) noexcept = default;
  ~CachedArray() = default;

  [[nodiscard]] std::uint64_t size() const { return state().service.size(); }
  [[nodiscard]] CacheFootprint footprint() const { return state().service.footprint(); }

  /// For any number of kernels on `exec`, up to the next `finish()`.
  [[nodiscard]] CachedValues<Value> handle() { return CachedValues<Value>(state().layout()); }

  /// Launches a kernel on `exec` that reads these values into the cache, as far as they fit.
  void prefetch(std::uint64_t first, std::uint64_t count) {
    State& own = state();
    const detail::LineRange lines = own.service.lines_to_prefetch(first, count);
    own.launch_prefetch(own.layout(), lines);
  }

  /// Fences `exec`, and throws the first failure that its kernels met. Unless that has cost the
  /// array its controller, it can be used again.
  Receipt finish() {
    State& own = state();
    const detail::Region region("sluice::CachedArray::finish");
    own.fence();
    return own.service.collect();
  }

  /// Of the kernels that the last `finish()` was for; zeros if that threw.
  [[nodiscard]] CacheStatistics statistics() const { return state().service.statistics(); }

 private:
  struct State {
    template <class Exec, class... Source>
    explicit State(const Exec& exec, const Source&... source)
        : fence([exec] { detail::fence(exec, "sluice::CachedArray: kernels may use the cache"); }),
          launch_prefetch([exec](const detail::CacheLayout& layout, detail::LineRange lines) {
            detail::launch_prefetch(exec, layout, lines);
          }),
          service(detail::stream_of(exec), exec.concurrency(), source...) {}
    ~State() { fence(); }

    const detail::CacheLayout& layout() { return service.layout(fence); }

    std::function<void()> fence;
    std::function<void(const detail::CacheLayout&, detail::LineRange)> launch_prefetch;
    detail::CacheService service;
  };
  using Held = detail::UntilFinalize<State>;

  State& state() const {
    if (held_ && held_->value) return *held_->value;
    throw Error(ErrorKind::invalid_argument,
                "this CachedArray has been moved from, or Kokkos has been finalized");
  }

  std::shared_ptr<Held> held_;
};

static_assert(std::is_trivially_copyable_v<CachedValues<float>>);

}  // namespace sluice
