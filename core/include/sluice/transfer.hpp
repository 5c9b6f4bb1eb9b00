#pragma once

#include <cstdint>
#include <span>

#include <sluice/options.hpp>
#include <sluice/receipt.hpp>
#include <sluice/request.hpp>
#include <sluice/segment.hpp>
#include <sluice/span.hpp>
#include <sluice/storage.hpp>
#include <sluice/stream.hpp>
#include <sluice/strided_layout.hpp>

// Transfers of raw bytes that need no Kokkos. The destination comes first, and offsets count bytes.
namespace sluice {

/// Waits for all earlier work on the destination's device, then reads bytes into memory. The host
/// and any kernel can use the data when the call returns.
/// @param destination The memory to fill. Its size is the number of bytes to read.
/// @param source The target to read from.
/// @param offset The position of the first byte in `source`.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
/// @throws sluice::Error The errors of a transfer, which are listed under Storage.
Receipt read(Span destination, const Storage& source, std::uint64_t offset = 0,
             const Options& options = {});

/// Waits for the earlier work of one stream, then reads bytes into memory. The host and any kernel
/// can use the data when the call returns.
/// @param after The stream whose earlier work must finish first. `Stream{}` waits for nothing.
/// @param destination The memory to fill. Its size is the number of bytes to read.
/// @param source The target to read from.
/// @param offset The position of the first byte in `source`.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
/// @throws sluice::Error The errors of a transfer, which are listed under Storage.
Receipt read(Stream after, Span destination, const Storage& source, std::uint64_t offset = 0,
             const Options& options = {});

/// Starts a read in the background, and returns at once.
///
/// The read begins when the earlier work of `after` has finished. Later work on `after` does not
/// wait for the read. Keep the memory alive, and do not use it, until `Request::wait()` has
/// returned.
/// @param after The stream whose earlier work must finish first. `Stream{}` waits for nothing.
/// @param destination The memory to fill. Its size is the number of bytes to read.
/// @param source The target to read from.
/// @param offset The position of the first byte in `source`.
/// @param options The path and the tuning parameters.
/// @return The Request for the transfer. Destroying it waits for the transfer.
/// @throws sluice::Error `invalid_argument` or `unavailable`, as listed under Storage.
///   `Request::wait()` throws the failures of the transfer itself.
Request read_async(Stream after, Span destination, const Storage& source, std::uint64_t offset = 0,
                   const Options& options = {});

/// Enqueues a read in a stream, after the stream's earlier work and before its later work.
///
/// The call returns at once, except that it does the read itself for `Stream{}`, for managed memory
/// without concurrent access, and when no thread or pinned memory is free. Keep the memory alive
/// until the request has ended. The read does not use a Registration.
///
/// The stream's later kernels run even if the read fails or is cancelled. GPU memory then holds
/// zeros in place of the missing bytes. Later writes on that stream, and the calling thread's
/// blocking writes, fail with `io` until `Request::wait()` has thrown the read's failure or the
/// request's destructor has printed it.
/// @param stream The stream in which the read is ordered.
/// @param destination The memory to fill. Its size is the number of bytes to read.
/// @param source The target to read from.
/// @param offset The position of the first byte in `source`.
/// @param options The path and the tuning parameters. For GPU memory, the path must be `automatic`
///   or `staged`. For host and pinned memory, it must not be `staged`, `cufile` or `hipfile`.
/// @return The Request for the transfer. Destroying it waits for the transfer.
/// @throws sluice::Error `invalid_argument` or `unavailable`, as listed under Storage.
///   `Request::wait()` throws the failures of the transfer itself.
Request enqueue_read(Stream stream, Span destination, const Storage& source,
                     std::uint64_t offset = 0, const Options& options = {});

/// Waits for the earlier work of one stream, then reads many ranges as one request. This is much
/// faster than one call per range. The data is usable when the call returns.
/// @param after The stream whose earlier work must finish first. `Stream{}` waits for nothing.
/// @param destinations The memory and the offset of each range. The segments may be in any order
///   and in different memory spaces.
/// @param source The target to read from.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
/// @throws sluice::Error `invalid_argument` if two segments overlap in memory, and `out_of_range`
///   if a segment extends past the end of `source`. Both are checked before any byte moves. The
///   other errors of a transfer are listed under Storage.
Receipt read_segments(Stream after, std::span<const Segment> destinations, const Storage& source,
                      const Options& options = {});

/// Starts `read_segments` in the background, and returns at once. It is ordered as `read_async` is.
/// @param after The stream whose earlier work must finish first. `Stream{}` waits for nothing.
/// @param destinations The memory and the offset of each range. The list is copied, but the memory
///   must stay alive until the request has ended.
/// @param source The target to read from.
/// @param options The path and the tuning parameters.
/// @return The Request for the transfer. Destroying it waits for the transfer.
/// @throws sluice::Error `invalid_argument` or `unavailable`, as listed under Storage.
///   `Request::wait()` throws the failures of the transfer itself.
Request read_segments_async(Stream after, std::span<const Segment> destinations,
                            const Storage& source, const Options& options = {});

/// Waits for the earlier work of one stream, then gathers rows of equal size from scattered
/// offsets. The data is usable when the call returns.
/// @param after The stream whose earlier work must finish first. `Stream{}` waits for nothing.
/// @param rows The memory to fill. It is split into one row per offset.
/// @param source The target to read from.
/// @param offsets An array of up to `max_batch` byte offsets of type `std::uint64_t`, in any memory
///   space. Row `i` is read from offset `i`.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
/// @throws sluice::Error `invalid_argument` if there are too many offsets or `rows` cannot be split
///   evenly, and `out_of_range` if a row extends past the end of `source`. Both are checked before
///   any byte moves. The other errors of a transfer are listed under Storage.
Receipt read_batch(Stream after, Span rows, const Storage& source, ConstSpan offsets,
                   const Options& options = {});
/// Like the overload that takes a Stream, but first waits for all earlier work on the devices of
/// `rows` and `offsets`.
/// @param rows The memory to fill. It is split into one row per offset.
/// @param source The target to read from.
/// @param offsets An array of byte offsets of type `std::uint64_t`, in any memory space.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
Receipt read_batch(Span rows, const Storage& source, ConstSpan offsets,
                   const Options& options = {});

/// Waits for all earlier work on the source's device, then writes bytes to a target.
///
/// A file grows as needed. The memory may be reused when the call returns, but the bytes are
/// durable only after `Storage::sync()` or `Storage::commit()`.
/// @param destination The target to write to. It must not be open with `Mode::read`.
/// @param source The bytes to write.
/// @param offset The position of the first byte in `destination`.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
/// @throws sluice::Error The errors of a transfer, which are listed under Storage.
Receipt write(const Storage& destination, ConstSpan source, std::uint64_t offset = 0,
              const Options& options = {});

/// Waits for the earlier work of one stream, then writes bytes to a target. The memory may be
/// reused when the call returns.
/// @param after The stream whose earlier work must finish first. `Stream{}` waits for nothing.
/// @param destination The target to write to. It must not be open with `Mode::read`.
/// @param source The bytes to write.
/// @param offset The position of the first byte in `destination`.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
/// @throws sluice::Error The errors of a transfer, which are listed under Storage.
Receipt write(Stream after, const Storage& destination, ConstSpan source, std::uint64_t offset = 0,
              const Options& options = {});

/// Starts a write in the background, and returns at once.
///
/// The write begins when the earlier work of `after` has finished. Later work on `after` does not
/// wait for the write. Keep the memory alive and unchanged until `Request::wait()` has returned.
/// @param after The stream whose earlier work must finish first. `Stream{}` waits for nothing.
/// @param destination The target to write to. It must not be open with `Mode::read`.
/// @param source The bytes to write.
/// @param offset The position of the first byte in `destination`.
/// @param options The path and the tuning parameters.
/// @return The Request for the transfer. Destroying it waits for the transfer.
/// @throws sluice::Error `invalid_argument` or `unavailable`, as listed under Storage.
///   `Request::wait()` throws the failures of the transfer itself.
Request write_async(Stream after, const Storage& destination, ConstSpan source,
                    std::uint64_t offset = 0, const Options& options = {});

/// Enqueues a write in a stream, after the stream's earlier work and before its later work.
///
/// The stream's later work may modify `source`. Keep the memory alive until the request has ended.
/// The call returns at once, with the same exceptions as `enqueue_read`.
/// @param stream The stream in which the write is ordered.
/// @param destination The target to write to. It must not be open with `Mode::read`.
/// @param source The bytes to write.
/// @param offset The position of the first byte in `destination`.
/// @param options The path and the tuning parameters. The path is limited as for `enqueue_read`.
/// @return The Request for the transfer. Destroying it waits for the transfer.
/// @throws sluice::Error `invalid_argument` or `unavailable`, as listed under Storage.
///   `Request::wait()` throws the failures of the transfer itself.
Request enqueue_write(Stream stream, const Storage& destination, ConstSpan source,
                      std::uint64_t offset = 0, const Options& options = {});

/// Waits for the earlier work of one stream, then writes many ranges as one request. This is much
/// faster than one call per range. The memory may be reused when the call returns.
/// @param after The stream whose earlier work must finish first. `Stream{}` waits for nothing.
/// @param destination The target to write to. It must not be open with `Mode::read`.
/// @param sources The memory and the offset of each range. The segments may be in any order and in
///   different memory spaces.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
/// @throws sluice::Error `invalid_argument` if two segments overlap in `destination`. The other
///   errors of a transfer are listed under Storage.
Receipt write_segments(Stream after, const Storage& destination,
                       std::span<const ConstSegment> sources, const Options& options = {});
/// Like the overload for `ConstSegment`, for a list of `Segment`.
/// @param after The stream whose earlier work must finish first. `Stream{}` waits for nothing.
/// @param destination The target to write to. It must not be open with `Mode::read`.
/// @param sources The memory and the offset of each range.
/// @param options The path and the tuning parameters.
/// @return The number of bytes moved, per route.
Receipt write_segments(Stream after, const Storage& destination, std::span<const Segment> sources,
                       const Options& options = {});

/// Starts `write_segments` in the background, and returns at once. It is ordered as `write_async`
/// is.
/// @param after The stream whose earlier work must finish first. `Stream{}` waits for nothing.
/// @param destination The target to write to. It must not be open with `Mode::read`.
/// @param sources The memory and the offset of each range. The list is copied, but the memory must
///   stay alive and unchanged until the request has ended.
/// @param options The path and the tuning parameters.
/// @return The Request for the transfer. Destroying it waits for the transfer.
/// @throws sluice::Error `invalid_argument` or `unavailable`, as listed under Storage.
///   `Request::wait()` throws the failures of the transfer itself.
Request write_segments_async(Stream after, const Storage& destination,
                             std::span<const ConstSegment> sources, const Options& options = {});
/// Like the overload for `ConstSegment`, for a list of `Segment`.
/// @param after The stream whose earlier work must finish first. `Stream{}` waits for nothing.
/// @param destination The target to write to. It must not be open with `Mode::read`.
/// @param sources The memory and the offset of each range.
/// @param options The path and the tuning parameters.
/// @return The Request for the transfer. Destroying it waits for the transfer.
Request write_segments_async(Stream after, const Storage& destination,
                             std::span<const Segment> sources, const Options& options = {});

// The transfers of strided memory, on which the View API is built.
namespace detail {

/// With `after_stream`, the stream's later work does not wait for the request. With `in_stream`, it
/// does.
enum class Order { after_stream, in_stream };

/// A blocking transfer. If `after` is null, it waits for all work on the memory's device.
Receipt move_now(const Stream* after, Direction direction, const StridedSpan& memory,
                 const Storage& storage, std::uint64_t offset, const Options& options);
/// An asynchronous or enqueued transfer.
Request move_later(Order order, Stream stream, Direction direction, const StridedSpan& memory,
                   const Storage& storage, std::uint64_t offset, const Options& options);
/// `read_batch` for strided memory.
Receipt read_rows(Stream after, const StridedSpan& rows, const Storage& source,
                  const StridedSpan& offsets, const Options& options);

}  // namespace detail
}  // namespace sluice
