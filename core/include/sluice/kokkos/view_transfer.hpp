#pragma once

// The View API. A View's values are stored back to back in the order of its strides, whatever gaps
// it has in memory. Offsets count bytes.

#include <algorithm>
#include <cstdint>
#include <string>
#include <type_traits>

#include <sluice/error.hpp>
#include <sluice/kokkos/interop.hpp>
#include <sluice/kokkos/tools.hpp>
#include <sluice/kokkos/until_finalize.hpp>
#include <sluice/kokkos/view_span.hpp>
#include <sluice/transfer.hpp>

namespace sluice {
namespace detail {

template <Direction direction, class View>
StridedSpan memory_for(const View& view) {
  static_assert(direction == Direction::write || !std::is_const_v<typename View::value_type>,
                "a read needs a View whose values are not const");
  return strided_span_of(view);
}

/// The caller has fenced.
template <Direction direction, class View>
Receipt move_view(const View& view, const Storage& storage, std::uint64_t offset,
                  const Options& options) {
  const TraceLabel label = trace_label_of(view);
  const ToolsCopy copy(direction, view, storage.name());
  const Stream none;
  return move_now(&none, direction, memory_for<direction>(view), storage, offset, options);
}

template <Direction direction, class Exec, class View>
Request start_view(Order order, const Exec& exec, const View& view, const Storage& storage,
                   std::uint64_t offset, const Options& options) {
  const TraceLabel label = trace_label_of(view);
  Request request = move_later(order, stream_of(exec), direction, memory_for<direction>(view),
                               storage, offset, options);
  request.keep_alive(UntilFinalize<ViewInFlight<View>>::make(direction, view));
  return request;
}

}  // namespace detail

/// Fences everything first, as `deep_copy` does.
template <detail::KokkosView View>
Receipt read(const View& destination, const Storage& source, std::uint64_t offset = 0,
             const Options& options = {}) {
  const detail::Region region("sluice::read");
  detail::fence_all("sluice::read: kernels may still use the destination");
  return detail::move_view<Direction::read>(destination, source, offset, options);
}

/// Fences `exec` only. The data is usable everywhere on return.
template <detail::ExecutionSpace Exec, detail::KokkosView View>
Receipt read(const Exec& exec, const View& destination, const Storage& source,
             std::uint64_t offset = 0, const Options& options = {}) {
  const detail::Region region("sluice::read");
  detail::fence(exec, "sluice::read: kernels may still use the destination");
  return detail::move_view<Direction::read>(destination, source, offset, options);
}

/// Starts after the earlier work of `exec`, without blocking. The data is usable after `wait()`.
template <detail::ExecutionSpace Exec, detail::KokkosView View>
Request read_async(const Exec& exec, const View& destination, const Storage& source,
                   std::uint64_t offset = 0, const Options& options = {}) {
  const detail::Region region("sluice::read_async");
  return detail::start_view<Direction::read>(detail::Order::after_stream, exec, destination, source,
                                             offset, options);
}

/// Ordered as `deep_copy(exec, ...)` is: later work on `exec` finds the data. A failure is thrown
/// by `wait()`.
template <detail::ExecutionSpace Exec, detail::KokkosView View>
Request enqueue_read(const Exec& exec, const View& destination, const Storage& source,
                     std::uint64_t offset = 0, const Options& options = {}) {
  const detail::Region region("sluice::enqueue_read");
  return detail::start_view<Direction::read>(detail::Order::in_stream, exec, destination, source,
                                             offset, options);
}

/// Fills row `i` of `rows` from `offsets(i)`. A View of rank 1 is cut into equal rows. Fences
/// `exec` only.
template <detail::ExecutionSpace Exec, detail::KokkosView Rows, detail::KokkosView Offsets>
Receipt read_batch(const Exec& exec, const Rows& rows, const Storage& source,
                   const Offsets& offsets, const Options& options = {}) {
  using Offset = typename Offsets::value_type;
  static_assert(std::is_integral_v<Offset> && sizeof(Offset) == sizeof(std::uint64_t),
                "offsets are 64-bit integers");
  constexpr bool is_flat = detail::rank_of<Rows> <= 1;
  const std::size_t count = detail::value_count(offsets);
  if (is_flat ? detail::value_count(rows) % std::max<std::size_t>(count, 1) != 0
              : rows.extent(0) != count) {
    throw Error(ErrorKind::invalid_argument, "the View '" + rows.label() +
                                                 "' does not have one row for each of the " +
                                                 std::to_string(count) + " offsets");
  }
  const detail::Region region("sluice::read_batch");
  detail::fence(exec, "sluice::read_batch: kernels may still fill the offsets or use the rows");
  const TraceLabel label = detail::trace_label_of(rows);
  const detail::ToolsCopy copy(Direction::read, rows, source.name());
  detail::StridedSpan by_rows = detail::memory_for<Direction::read>(rows);
  if (!is_flat) by_rows = {by_rows.values, detail::layout_of_view(rows), true};
  return detail::read_rows(Stream{}, by_rows, source, detail::strided_span_of(offsets), options);
}

/// Fences everything first, as `deep_copy` does.
template <detail::KokkosView View>
Receipt write(const Storage& destination, const View& source, std::uint64_t offset = 0,
              const Options& options = {}) {
  const detail::Region region("sluice::write");
  detail::fence_all("sluice::write: kernels may still fill the source");
  return detail::move_view<Direction::write>(source, destination, offset, options);
}

/// Fences `exec` only.
template <detail::ExecutionSpace Exec, detail::KokkosView View>
Receipt write(const Exec& exec, const Storage& destination, const View& source,
              std::uint64_t offset = 0, const Options& options = {}) {
  const detail::Region region("sluice::write");
  detail::fence(exec, "sluice::write: kernels may still fill the source");
  return detail::move_view<Direction::write>(source, destination, offset, options);
}

/// Starts after the earlier work of `exec`, without blocking. Leave `source` alone until `wait()`.
template <detail::ExecutionSpace Exec, detail::KokkosView View>
Request write_async(const Exec& exec, const Storage& destination, const View& source,
                    std::uint64_t offset = 0, const Options& options = {}) {
  const detail::Region region("sluice::write_async");
  return detail::start_view<Direction::write>(detail::Order::after_stream, exec, source,
                                              destination, offset, options);
}

/// Ordered as `deep_copy(exec, ...)` is: later work on `exec` may change `source`. A failure is
/// thrown by `wait()`.
template <detail::ExecutionSpace Exec, detail::KokkosView View>
Request enqueue_write(const Exec& exec, const Storage& destination, const View& source,
                      std::uint64_t offset = 0, const Options& options = {}) {
  const detail::Region region("sluice::enqueue_write");
  return detail::start_view<Direction::write>(detail::Order::in_stream, exec, source, destination,
                                              offset, options);
}

// Segments, after the earlier work of `exec`. A request does not keep the Views that they lie in.

template <detail::ExecutionSpace Exec>
Receipt read_segments(const Exec& exec, std::span<const Segment> destinations,
                      const Storage& source, const Options& options = {}) {
  const detail::Region region("sluice::read_segments");
  return read_segments(detail::stream_of(exec), destinations, source, options);
}

template <detail::ExecutionSpace Exec>
Request read_segments_async(const Exec& exec, std::span<const Segment> destinations,
                            const Storage& source, const Options& options = {}) {
  const detail::Region region("sluice::read_segments_async");
  return read_segments_async(detail::stream_of(exec), destinations, source, options);
}

template <detail::ExecutionSpace Exec, class Segments>
Receipt write_segments(const Exec& exec, const Storage& destination, const Segments& sources,
                       const Options& options = {}) {
  const detail::Region region("sluice::write_segments");
  return write_segments(detail::stream_of(exec), destination, sources, options);
}

template <detail::ExecutionSpace Exec, class Segments>
Request write_segments_async(const Exec& exec, const Storage& destination, const Segments& sources,
                             const Options& options = {}) {
  const detail::Region region("sluice::write_segments_async");
  return write_segments_async(detail::stream_of(exec), destination, sources, options);
}

}  // namespace sluice
