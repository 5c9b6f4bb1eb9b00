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

// The pointer API. The destination comes first, and offsets count bytes.
namespace sluice {

/// Waits for all earlier work on the memory's device, then reads.
Receipt read(Span destination, const Storage& source, std::uint64_t offset = 0,
             const Options& options = {});
/// Waits for the earlier work of `after` only, then reads.
Receipt read(Stream after, Span destination, const Storage& source, std::uint64_t offset = 0,
             const Options& options = {});
/// Returns at once. The read starts when the earlier work of `after` has ended.
Request read_async(Stream after, Span destination, const Storage& source, std::uint64_t offset = 0,
                   const Options& options = {});
/// Returns at once. The read runs after the earlier work of `stream` and before its later work.
Request enqueue_read(Stream stream, Span destination, const Storage& source,
                     std::uint64_t offset = 0, const Options& options = {});

/// Fills each segment's memory from its offset, all as one request. The memories may lie in any
/// spaces, and must not overlap. Waits for the earlier work of `after` only.
Receipt read_segments(Stream after, std::span<const Segment> destinations, const Storage& source,
                      const Options& options = {});
/// Returns at once, and does not need the list any more.
Request read_segments_async(Stream after, std::span<const Segment> destinations,
                            const Storage& source, const Options& options = {});

/// Cuts `rows` into as many equal parts as `offsets` holds `std::uint64_t`s, and fills each from
/// its offset. The offsets may be in any space. Waits for the earlier work of `after` only.
Receipt read_batch(Stream after, Span rows, const Storage& source, ConstSpan offsets,
                   const Options& options = {});
/// The same, after all earlier work on the devices of `rows` and `offsets`.
Receipt read_batch(Span rows, const Storage& source, ConstSpan offsets,
                   const Options& options = {});

/// Waits for all earlier work on the memory's device, then writes. A file grows as needed.
Receipt write(const Storage& destination, ConstSpan source, std::uint64_t offset = 0,
              const Options& options = {});
/// Waits for the earlier work of `after` only, then writes.
Receipt write(Stream after, const Storage& destination, ConstSpan source, std::uint64_t offset = 0,
              const Options& options = {});
/// Returns at once. The write starts when the earlier work of `after` has ended.
Request write_async(Stream after, const Storage& destination, ConstSpan source,
                    std::uint64_t offset = 0, const Options& options = {});
/// Returns at once. The write runs after the earlier work of `stream` and before its later work.
Request enqueue_write(Stream stream, const Storage& destination, ConstSpan source,
                      std::uint64_t offset = 0, const Options& options = {});

/// Writes each segment's memory at its offset, all as one request. The segments must not overlap in
/// the storage. Waits for the earlier work of `after` only.
Receipt write_segments(Stream after, const Storage& destination,
                       std::span<const ConstSegment> sources, const Options& options = {});
Receipt write_segments(Stream after, const Storage& destination, std::span<const Segment> sources,
                       const Options& options = {});
/// Returns at once, and does not need the list any more.
Request write_segments_async(Stream after, const Storage& destination,
                             std::span<const ConstSegment> sources, const Options& options = {});
Request write_segments_async(Stream after, const Storage& destination,
                             std::span<const Segment> sources, const Options& options = {});

// What the View API stands on.
namespace detail {

/// Whether the stream's later work goes on at once, or waits for the request.
enum class Order { after_stream, in_stream };

/// With no stream, it waits for all work on the memory's device.
Receipt move_now(const Stream* after, Direction direction, const StridedSpan& memory,
                 const Storage& storage, std::uint64_t offset, const Options& options);
Request move_later(Order order, Stream stream, Direction direction, const StridedSpan& memory,
                   const Storage& storage, std::uint64_t offset, const Options& options);
Receipt read_rows(Stream after, const StridedSpan& rows, const Storage& source,
                  const StridedSpan& offsets, const Options& options);

}  // namespace detail
}  // namespace sluice
