// The pointer API. Each call describes its work as an Operation, and then runs it immediately,
// schedules it, or enqueues it in a stream.

#include <sluice/transfer.hpp>

#include <sluice/buffer.hpp>

#include "base/fail.hpp"
#include "schedule/enqueue.hpp"
#include "schedule/scheduler.hpp"

namespace sluice {
namespace detail {
namespace {

/// Runs an operation on this thread. If `after` is null, it first waits for all work on the
/// memory's devices.
template <class... Description>
Receipt run_here(const Stream* after, Description&&... description) {
  return translate_exceptions([&] {
    Operation operation(std::forward<Description>(description)...);
    after != nullptr ? wait_for(*after) : operation.wait_for_devices();
    if (operation.direction() == Direction::write) OrderedWrite(Stream{}).require_no_failed_read();
    return operation.run();
  });
}

/// The request keeps the storage and the Buffers alive, so that Sluice's threads never destroy
/// them.
Request request_for(std::shared_ptr<Job> job, const Storage& storage) {
  Request request(std::move(job));
  request.keep_alive(storage.state());
  return request;
}

template <class Segments>
Receipt run_segments(Stream after, Direction direction, Segments segments, const Storage& storage,
                     const Options& options) {
  return translate_exceptions([&] {
    return run_here(&after, direction, SegmentList::of(direction, segments), *storage.state(),
                    options);
  });
}

template <class Segments>
Request start_segments(Stream after, Direction direction, Segments segments, const Storage& storage,
                       const Options& options) {
  return translate_exceptions([&] {
    auto operation = std::make_unique<Operation>(direction, SegmentList::of(direction, segments),
                                                 *storage.state(), options);
    Request request = request_for(schedule(after, std::move(operation)), storage);
    const void* kept = nullptr;
    for (const auto& segment : segments) {
      auto buffer = buffer_around(segment.memory);
      if (buffer && buffer.get() != std::exchange(kept, buffer.get()))
        request.keep_alive(std::move(buffer));
    }
    return request;
  });
}

}  // namespace

Receipt move_now(const Stream* after, Direction direction, const StridedSpan& memory,
                 const Storage& storage, std::uint64_t offset, const Options& options) {
  return run_here(after, direction, memory, *storage.state(), offset, options);
}

Request move_later(Order order, Stream stream, Direction direction, const StridedSpan& memory,
                   const Storage& storage, std::uint64_t offset, const Options& options) {
  return translate_exceptions([&] {
    auto operation =
        std::make_unique<Operation>(direction, memory, *storage.state(), offset, options);
    Request request =
        request_for(order == Order::in_stream ? enqueue(stream, std::move(operation))
                                              : schedule(stream, std::move(operation)),
                    storage);
    if (auto buffer = buffer_around(memory.values)) request.keep_alive(std::move(buffer));
    return request;
  });
}

Receipt read_rows(Stream after, const StridedSpan& rows, const Storage& source,
                  const StridedSpan& offsets, const Options& options) {
  // Wait first, because the stream's work may produce the offsets.
  wait_for(after);
  const Stream none;
  return run_here(&none, rows, *source.state(), offsets, options);
}

}  // namespace detail

using detail::Order;

Receipt read(Span destination, const Storage& source, std::uint64_t offset,
             const Options& options) {
  return detail::move_now(nullptr, Direction::read, {destination}, source, offset, options);
}

Receipt read(Stream after, Span destination, const Storage& source, std::uint64_t offset,
             const Options& options) {
  return detail::move_now(&after, Direction::read, {destination}, source, offset, options);
}

Request read_async(Stream after, Span destination, const Storage& source, std::uint64_t offset,
                   const Options& options) {
  return move_later(Order::after_stream, after, Direction::read, {destination}, source, offset,
                    options);
}

Request enqueue_read(Stream stream, Span destination, const Storage& source, std::uint64_t offset,
                     const Options& options) {
  return move_later(Order::in_stream, stream, Direction::read, {destination}, source, offset,
                    options);
}

Receipt read_segments(Stream after, std::span<const Segment> destinations, const Storage& source,
                      const Options& options) {
  return detail::run_segments(after, Direction::read, destinations, source, options);
}

Request read_segments_async(Stream after, std::span<const Segment> destinations,
                            const Storage& source, const Options& options) {
  return detail::start_segments(after, Direction::read, destinations, source, options);
}

Receipt read_batch(Stream after, Span rows, const Storage& source, ConstSpan offsets,
                   const Options& options) {
  return detail::read_rows(after, {rows}, source, {offsets}, options);
}

Receipt read_batch(Span rows, const Storage& source, ConstSpan offsets, const Options& options) {
  for (const ConstSpan memory : {ConstSpan(rows), offsets})
    detail::wait_for(detail::Device::owning(memory));
  return read_batch(Stream{}, rows, source, offsets, options);
}

Receipt write(const Storage& destination, ConstSpan source, std::uint64_t offset,
              const Options& options) {
  return detail::move_now(nullptr, Direction::write, {source}, destination, offset, options);
}

Receipt write(Stream after, const Storage& destination, ConstSpan source, std::uint64_t offset,
              const Options& options) {
  return detail::move_now(&after, Direction::write, {source}, destination, offset, options);
}

Request write_async(Stream after, const Storage& destination, ConstSpan source,
                    std::uint64_t offset, const Options& options) {
  return move_later(Order::after_stream, after, Direction::write, {source}, destination, offset,
                    options);
}

Request enqueue_write(Stream stream, const Storage& destination, ConstSpan source,
                      std::uint64_t offset, const Options& options) {
  return move_later(Order::in_stream, stream, Direction::write, {source}, destination, offset,
                    options);
}

Receipt write_segments(Stream after, const Storage& destination,
                       std::span<const ConstSegment> sources, const Options& options) {
  return detail::run_segments(after, Direction::write, sources, destination, options);
}

Receipt write_segments(Stream after, const Storage& destination, std::span<const Segment> sources,
                       const Options& options) {
  return detail::run_segments(after, Direction::write, sources, destination, options);
}

Request write_segments_async(Stream after, const Storage& destination,
                             std::span<const ConstSegment> sources, const Options& options) {
  return detail::start_segments(after, Direction::write, sources, destination, options);
}

Request write_segments_async(Stream after, const Storage& destination,
                             std::span<const Segment> sources, const Options& options) {
  return detail::start_segments(after, Direction::write, sources, destination, options);
}

}  // namespace sluice
