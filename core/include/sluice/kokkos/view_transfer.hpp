#pragma once

// Transfers of raw bytes between Views and a `Storage`. Offsets count bytes.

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

/// A blocking transfer. The caller must have fenced.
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

/// Fences all execution spaces, as `Kokkos::deep_copy` does, then reads raw bytes into a View. The
/// host and any kernel can use the data when the call returns.
///
/// In storage, the elements are contiguous and in the order of the View's strides. Gaps in a
/// subview or a padded View are not stored, and not touched. No layout is recorded, so bytes that
/// were written from `LayoutLeft` are read transposed into `LayoutRight`.
/// @tparam View A `Kokkos::View` of any rank, layout and memory space.
/// @param destination The View to fill. Its elements must not be const.
/// @param source The target to read from.
/// @param offset The position of the first byte in `source`.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
/// @throws sluice::Error The errors of a transfer, which are listed under Storage.
template <detail::KokkosView View>
Receipt read(const View& destination, const Storage& source, std::uint64_t offset = 0,
             const Options& options = {}) {
  const detail::Region region("sluice::read");
  detail::fence_all("sluice::read: kernels may still use the destination");
  return detail::move_view<Direction::read>(destination, source, offset, options);
}

/// Fences one execution space instance, then reads raw bytes into a View. The host and any kernel
/// can use the data when the call returns.
/// @param exec The instance to fence.
/// @param destination The View to fill. Its elements must not be const.
/// @param source The target to read from.
/// @param offset The position of the first byte in `source`.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
/// @throws sluice::Error The errors of a transfer, which are listed under Storage.
template <detail::ExecutionSpace Exec, detail::KokkosView View>
Receipt read(const Exec& exec, const View& destination, const Storage& source,
             std::uint64_t offset = 0, const Options& options = {}) {
  const detail::Region region("sluice::read");
  detail::fence(exec, "sluice::read: kernels may still use the destination");
  return detail::move_view<Direction::read>(destination, source, offset, options);
}

/// Starts reading raw bytes into a View in the background, and returns at once.
///
/// The read begins when the earlier work of `exec` has finished, and later work on `exec` does not
/// wait for it. Do not use the View until `Request::wait()` has returned.
/// @param exec The instance whose earlier work must finish first. A host execution space is fenced.
/// @param destination The View to fill. Its elements must not be const.
/// @param source The target to read from.
/// @param offset The position of the first byte in `source`.
/// @param options The path and the tuning parameters.
/// @return The Request for the transfer. It keeps the View alive, and destroying it waits.
/// @throws sluice::Error `invalid_argument` or `unavailable`, as listed under Storage.
///   `Request::wait()` throws the failures of the transfer itself.
template <detail::ExecutionSpace Exec, detail::KokkosView View>
Request read_async(const Exec& exec, const View& destination, const Storage& source,
                   std::uint64_t offset = 0, const Options& options = {}) {
  const detail::Region region("sluice::read_async");
  return detail::start_view<Direction::read>(detail::Order::after_stream, exec, destination, source,
                                             offset, options);
}

/// Enqueues a read of raw bytes into a View, ordered as `Kokkos::deep_copy(exec, ...)` is: after
/// the earlier work of `exec` and before its later work.
///
/// On a GPU the call returns at once, and on a host execution space it does the read itself. Later
/// kernels run even if the read fails, so always call `Request::wait()`. The overload for a `Span`
/// describes failures, the allowed paths, and the other cases in which the call blocks.
/// @param exec The instance in whose order the read runs.
/// @param destination The View to fill. Its elements must not be const.
/// @param source The target to read from.
/// @param offset The position of the first byte in `source`.
/// @param options The path and the tuning parameters.
/// @return The Request for the transfer. It keeps the View alive, and destroying it waits.
/// @throws sluice::Error `invalid_argument` or `unavailable`, as listed under Storage.
///   `Request::wait()` throws the failures of the transfer itself.
template <detail::ExecutionSpace Exec, detail::KokkosView View>
Request enqueue_read(const Exec& exec, const View& destination, const Storage& source,
                     std::uint64_t offset = 0, const Options& options = {}) {
  const detail::Region region("sluice::enqueue_read");
  return detail::start_view<Direction::read>(detail::Order::in_stream, exec, destination, source,
                                             offset, options);
}

/// Fences one execution space instance, then gathers rows of equal size from scattered offsets. The
/// data is usable when the call returns.
/// @param exec The instance to fence.
/// @param rows The View to fill, with one index on its first axis per offset. A View of rank 1 is
///   split into equal rows. Any layout works, and `LayoutRight` is the fastest.
/// @param source The target to read from.
/// @param offsets A View of up to `max_batch` 64-bit byte offsets, in any memory space. Row `i` is
///   read from `offsets(i)`.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
/// @throws sluice::Error `invalid_argument` if there are too many offsets or not one row per
///   offset, and `out_of_range` if a row extends past the end of `source`. Both are checked before
///   any byte moves. The other errors of a transfer are listed under Storage.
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

/// Fences all execution spaces, as `Kokkos::deep_copy` does, then writes a View as raw bytes.
///
/// The elements are stored contiguously, in the order of the View's strides and without its gaps. A
/// file grows as needed. The View may be modified when the call returns, but the bytes are durable
/// only after `Storage::sync()` or `Storage::commit()`.
/// @tparam View A `Kokkos::View` of any rank, layout and memory space.
/// @param destination The target to write to. It must not be open with `Mode::read`.
/// @param source The View to write.
/// @param offset The position of the first byte in `destination`.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
/// @throws sluice::Error The errors of a transfer, which are listed under Storage.
template <detail::KokkosView View>
Receipt write(const Storage& destination, const View& source, std::uint64_t offset = 0,
              const Options& options = {}) {
  const detail::Region region("sluice::write");
  detail::fence_all("sluice::write: kernels may still fill the source");
  return detail::move_view<Direction::write>(source, destination, offset, options);
}

/// Fences one execution space instance, then writes a View as raw bytes. The View may be modified
/// when the call returns.
/// @param exec The instance to fence.
/// @param destination The target to write to. It must not be open with `Mode::read`.
/// @param source The View to write.
/// @param offset The position of the first byte in `destination`.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
/// @throws sluice::Error The errors of a transfer, which are listed under Storage.
template <detail::ExecutionSpace Exec, detail::KokkosView View>
Receipt write(const Exec& exec, const Storage& destination, const View& source,
              std::uint64_t offset = 0, const Options& options = {}) {
  const detail::Region region("sluice::write");
  detail::fence(exec, "sluice::write: kernels may still fill the source");
  return detail::move_view<Direction::write>(source, destination, offset, options);
}

/// Starts writing a View as raw bytes in the background, and returns at once.
///
/// The write begins when the earlier work of `exec` has finished, and later work on `exec` does not
/// wait for it. Do not modify the View until `Request::wait()` has returned.
/// @param exec The instance whose earlier work must finish first. A host execution space is fenced.
/// @param destination The target to write to. It must not be open with `Mode::read`.
/// @param source The View to write.
/// @param offset The position of the first byte in `destination`.
/// @param options The path and the tuning parameters.
/// @return The Request for the transfer. It keeps the View alive, and destroying it waits.
/// @throws sluice::Error `invalid_argument` or `unavailable`, as listed under Storage.
///   `Request::wait()` throws the failures of the transfer itself.
template <detail::ExecutionSpace Exec, detail::KokkosView View>
Request write_async(const Exec& exec, const Storage& destination, const View& source,
                    std::uint64_t offset = 0, const Options& options = {}) {
  const detail::Region region("sluice::write_async");
  return detail::start_view<Direction::write>(detail::Order::after_stream, exec, source,
                                              destination, offset, options);
}

/// Enqueues a write of a View as raw bytes, ordered as `Kokkos::deep_copy(exec, ...)` is: after the
/// earlier work of `exec` and before its later work, which may modify the View.
///
/// On a GPU the call returns at once, and on a host execution space it does the write itself. The
/// paths, and the other cases in which the call blocks, are those of `enqueue_read` for a `Span`.
/// @param exec The instance in whose order the write runs.
/// @param destination The target to write to. It must not be open with `Mode::read`.
/// @param source The View to write.
/// @param offset The position of the first byte in `destination`.
/// @param options The path and the tuning parameters.
/// @return The Request for the transfer. It keeps the View alive, and destroying it waits.
/// @throws sluice::Error `invalid_argument` or `unavailable`, as listed under Storage.
///   `Request::wait()` throws the failures of the transfer itself.
template <detail::ExecutionSpace Exec, detail::KokkosView View>
Request enqueue_write(const Exec& exec, const Storage& destination, const View& source,
                      std::uint64_t offset = 0, const Options& options = {}) {
  const detail::Region region("sluice::enqueue_write");
  return detail::start_view<Direction::write>(detail::Order::in_stream, exec, source, destination,
                                              offset, options);
}

/// Like the overload that takes a Stream, but waits for the earlier work of the execution space
/// instance `exec`. Use span_of() to make a segment from a View.
/// @param exec The instance whose earlier work must finish first.
/// @param destinations The memory and the offset of each range.
/// @param source The target to read from.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
template <detail::ExecutionSpace Exec>
Receipt read_segments(const Exec& exec, std::span<const Segment> destinations,
                      const Storage& source, const Options& options = {}) {
  const detail::Region region("sluice::read_segments");
  return read_segments(detail::stream_of(exec), destinations, source, options);
}

/// Like the overload that takes a Stream, but starts after the earlier work of the execution space
/// instance `exec`. A host execution space is fenced.
///
/// The request does not keep the Views that the segments point into alive.
/// @param exec The instance whose earlier work must finish first.
/// @param destinations The memory and the offset of each range.
/// @param source The target to read from.
/// @param options The path and the tuning parameters.
/// @return The Request for the transfer. Destroying it waits for the transfer.
template <detail::ExecutionSpace Exec>
Request read_segments_async(const Exec& exec, std::span<const Segment> destinations,
                            const Storage& source, const Options& options = {}) {
  const detail::Region region("sluice::read_segments_async");
  return read_segments_async(detail::stream_of(exec), destinations, source, options);
}

/// Like the overload that takes a Stream, but waits for the earlier work of the execution space
/// instance `exec`.
/// @tparam Segments A contiguous range of `Segment` or `ConstSegment`, such as a `std::vector`.
/// @param exec The instance whose earlier work must finish first.
/// @param destination The target to write to. It must not be open with `Mode::read`.
/// @param sources The memory and the offset of each range.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
template <detail::ExecutionSpace Exec, class Segments>
Receipt write_segments(const Exec& exec, const Storage& destination, const Segments& sources,
                       const Options& options = {}) {
  const detail::Region region("sluice::write_segments");
  return write_segments(detail::stream_of(exec), destination, sources, options);
}

/// Like the overload that takes a Stream, but starts after the earlier work of the execution space
/// instance `exec`. A host execution space is fenced.
///
/// The request does not keep the Views that the segments point into alive.
/// @tparam Segments A contiguous range of `Segment` or `ConstSegment`, such as a `std::vector`.
/// @param exec The instance whose earlier work must finish first.
/// @param destination The target to write to. It must not be open with `Mode::read`.
/// @param sources The memory and the offset of each range.
/// @param options The path and the tuning parameters.
/// @return The Request for the transfer. Destroying it waits for the transfer.
template <detail::ExecutionSpace Exec, class Segments>
Request write_segments_async(const Exec& exec, const Storage& destination, const Segments& sources,
                             const Options& options = {}) {
  const detail::Region region("sluice::write_segments_async");
  return write_segments_async(detail::stream_of(exec), destination, sources, options);
}

}  // namespace sluice
