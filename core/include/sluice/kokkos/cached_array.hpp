#pragma once

// A stored array that kernels index through a software cache in the memory of their execution
// space.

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

/// The handle through which a kernel reads a CachedArray. Get it from `CachedArray::handle()`, and
/// capture it by value.
///
/// Any thread of any execution policy may call the member functions, also in divergent branches.
/// Only the read() that takes a team is collective. Indices count elements. On a miss, the calling
/// thread reads the line and waits for it.
///
/// Calls do not throw. An element that cannot be read has all bytes zero, and
/// `CachedArray::finish()` then throws. So trust a kernel's results only after `finish()` has
/// returned.
///
/// The handle owns nothing. It is valid for kernels on the array's execution space instance, until
/// the next `CachedArray::finish()`.
/// @tparam Value The element type.
template <class Value>
class CachedValues {
 public:
  /// The element type.
  using value_type = Value;

  /// Constructs an empty handle. Assign a handle from `CachedArray::handle()` to it before use.
  CachedValues() = default;
  /// @private For Sluice's own use.
  explicit CachedValues(const detail::CacheLayout& layout) : layout_(layout) {}

  /// Returns the number of elements in the array.
  KOKKOS_FUNCTION std::uint64_t size() const { return layout_.value_count; }

  /// Returns one element.
  /// @param index The index of the element. An index that is out of range returns zero, and sets
  ///   status() to `outside_target`.
  SLUICE_ENGINE_CALL Value operator()(std::uint64_t index) const {
    return Access(detail::CoalescedGroup(), layout_).template value_at<Value>(index);
  }

  /// Copies consecutive elements into a View, for the calling thread.
  ///
  /// On a GPU, the threads of a warp help with each other's copies, so prefer one thread per row to
  /// the overload for a team.
  /// @param row A contiguous, row-major View of `Value`. Its size is the number of elements to
  ///   copy.
  /// @param first The index of the first element to copy.
  /// @return The status of this copy. After `outside_target` or `outside_memory`, `row` is
  ///   unchanged.
  template <detail::KokkosView View>
  SLUICE_ENGINE_CALL KernelStatus read(const View& row, std::uint64_t first) const {
    return read(start_of(row), first, detail::value_count(row));
  }

  /// Copies consecutive elements to an address, for the calling thread.
  /// @param row The destination, with room for `count` elements.
  /// @param first The index of the first element to copy.
  /// @param count The number of elements to copy.
  /// @return The status of this copy.
  SLUICE_ENGINE_CALL KernelStatus read(Value* row, std::uint64_t first, std::uint64_t count) const {
    return Access(detail::CoalescedGroup(), layout_)
        .read(reinterpret_cast<std::byte*>(row), first, count);
  }

  /// Copies consecutive elements into a View, for a whole team.
  ///
  /// All threads of the team must make the call, with the same arguments. The call has a team
  /// barrier at its start and its end, so all threads can use the data when it returns.
  /// @param team The team handle of the `Kokkos::TeamPolicy`.
  /// @param row A contiguous, row-major View of `Value`. Its size is the number of elements to
  ///   copy.
  /// @param first The index of the first element to copy.
  /// @return The value of status(), which is the same for all threads of the team.
  template <class Member, detail::KokkosView View>
  SLUICE_ENGINE_CALL KernelStatus read(const Member& team, const View& row,
                                       std::uint64_t first) const {
    const detail::KokkosTeam<Member> threads{team};
    threads.barrier();
    (void)Access(detail::CoalescedGroup(), layout_)
        .read(reinterpret_cast<std::byte*>(start_of(row)), first, detail::value_count(row),
              threads.rank(), threads.size());
    threads.barrier();
    const KernelStatus leader_status = threads.rank() == 0 ? status() : KernelStatus::ok;
    return static_cast<KernelStatus>(threads.share(static_cast<std::uint64_t>(leader_status)));
  }

  /// Returns `ok`, or the failure that any thread has had since the last `CachedArray::finish()`.
  ///
  /// Failed reads return zeros. A loop that ends only when it finds a certain value should
  /// therefore also end when the status is not `ok`.
  KOKKOS_FUNCTION KernelStatus status() const { return detail::failure_of(layout_); }

 private:
  using Access = detail::CacheAccess<detail::CoalescedGroup>;

  /// Returns the address of the first element, or null unless the View is contiguous and row-major.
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
    CacheAccess(CoalescedGroup(), layout).prefetch(static_cast<std::uint32_t>(line));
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

/// A read-only array that stays in its file, and that kernels index through a software cache. The
/// array may be larger than the GPU's memory. A CachedArray can be moved, but not copied.
///
/// @code{.cpp}
/// sluice::CachedArray<float> table(exec, sluice::ArrayFile("table.npy").only_array());
/// const auto values = table.handle();
/// Kokkos::parallel_for(
///     Kokkos::RangePolicy<>(exec, 0, n), KOKKOS_LAMBDA(int i) { out(i) = values(index(i)); });
/// table.finish();
/// @endcode
///
/// The cache is in the memory of the execution space, and keeps its lines from one kernel to the
/// next. Do not write to the target between handle() and finish(). For HIP, this class is
/// compiled-only.
///
/// A CachedArray keeps its target open. It releases its resources when it is destroyed or Kokkos is
/// finalized. Its member functions throw `invalid_argument` after a move or after
/// `Kokkos::finalize`. Use it from one host thread at a time. A forked child cannot use it.
/// @tparam Value The element type, which must be trivially destructible and not const.
template <class Value>
class CachedArray {
  static_assert(!std::is_const_v<Value>, "a CachedArray is read-only already");
  static_assert(std::is_trivially_destructible_v<Value>, "the values are copied as bytes");

 public:
  /// Creates a cache for raw elements in a Storage.
  /// @param exec The execution space instance on which the kernels run.
  /// @param storage The target that holds the elements.
  /// @param offset The position of the first element in `storage`, in bytes.
  /// @param count The number of elements.
  /// @param options The sizes of the cache and its lines, and the timeout.
  /// @throws sluice::Error `out_of_range` if the elements extend past the end of `storage`,
  ///   `invalid_argument` if an option is outside its limits, and `out_of_memory` if the cache or
  ///   its pinned buffers do not fit.
  template <detail::ExecutionSpace Exec>
  CachedArray(const Exec& exec, const Storage& storage, std::uint64_t offset, std::uint64_t count,
              const CacheOptions& options = {})
      : held_(Held::make(exec, storage, offset, count, sizeof(Value), options)) {}

  /// Creates a cache for a whole stored array. Kernels index the elements in row-major order, with
  /// one flat index.
  ///
  /// Kernels do not verify checksums. If the array has checksums, the constructor therefore reads
  /// all of it once. Pass `array.unchecked()` to skip that.
  /// @param exec The execution space instance on which the kernels run.
  /// @param array The array. It must be stored uncompressed, contiguous, row-major and
  ///   little-endian, as save() stores a `LayoutRight` View.
  /// @param options The sizes of the cache and its lines, and the timeout.
  /// @throws sluice::Error `invalid_argument` if the array's type is not `Value`, `array` is a box
  ///   or a slice, or an option is outside its limits.
  /// @throws sluice::Error `unavailable` if the array is stored in another way, `wrong_bytes` if a
  ///   checksum fails, and `out_of_memory` as for the other constructor.
  template <detail::ExecutionSpace Exec>
  CachedArray(const Exec& exec, const StoredArray& array, const CacheOptions& options = {})
      : held_(Held::make(exec, array, detail::stored_type_of<std::remove_cv_t<Value>>(), options)) {
  }

  /// Takes over another array, which may then only be destroyed or assigned to.
  CachedArray(CachedArray&&) noexcept = default;
  /// Ends this array as the destructor does, and takes over another array.
  CachedArray& operator=(CachedArray&&) noexcept = default;
  /// Fences the execution space instance. A failure that finish() has not thrown is printed to
  /// standard error.
  ~CachedArray() = default;

  /// Returns the number of elements in the array.
  [[nodiscard]] std::uint64_t size() const { return state().service.size(); }
  /// Returns the sizes of a line, of the cache and of its lookup table.
  [[nodiscard]] CacheFootprint footprint() const { return state().service.footprint(); }

  /// Returns the handle for kernels to capture. Any number of kernels on the array's execution
  /// space instance may use it, until the next finish().
  ///
  /// The kernels see all writes to the target that ended before this call. If the target may have
  /// changed since the last finish(), the call fences the instance and empties the cache.
  /// @throws sluice::Error `replaced` if the file of a StoredArray has been modified, and
  ///   `wrong_bytes` if Sluice had to verify that array again and a checksum failed.
  [[nodiscard]] CachedValues<Value> handle() { return CachedValues<Value>(state().layout()); }

  /// Launches a kernel that reads a range of elements into the cache, and does not wait for that
  /// kernel.
  ///
  /// The prefetch stops when it has filled seven eighths of the cache, unless the cache can hold
  /// the whole array. Like handle(), the call first empties the cache if the target may have
  /// changed.
  /// @param first The index of the first element.
  /// @param count The number of elements.
  /// @throws sluice::Error `out_of_range` if the range extends past the end of the array, and the
  ///   errors of handle(). finish() throws the failures of the reads.
  void prefetch(std::uint64_t first, std::uint64_t count) {
    State& own = state();
    const detail::LineRange lines = own.service.lines_to_prefetch(first, count);
    own.launch_prefetch(own.layout(), lines);
  }

  /// Fences the execution space instance, and reports the result of the kernels since the last
  /// finish().
  ///
  /// The array can be used again afterwards, unless the controller was lost. The cache keeps its
  /// lines, except after a failed read or a change of the target.
  /// @return The number of bytes that the kernels read from the target, per route.
  /// @throws sluice::Error The first failure of the kernels. KernelStatus lists the kind for each
  ///   status.
  /// @throws sluice::Error `io` if the target has changed since handle(), and `wrong_bytes` as for
  ///   handle().
  Receipt finish() {
    State& own = state();
    const detail::Region region("sluice::CachedArray::finish");
    own.fence();
    return own.service.collect();
  }

  /// Returns the counters of the kernels that the last finish() covered. They are all zero if that
  /// call threw.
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
