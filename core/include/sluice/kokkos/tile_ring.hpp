#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <string>
#include <vector>

#include <sluice/kokkos/aligned_view.hpp>
#include <sluice/kokkos/view_transfer.hpp>

namespace sluice {

/// Streams a range of a Storage through a ring of Views (tiles), so that the next tiles are read
/// while kernels work on the current one. The range may be larger than the GPU's memory.
///
/// @code{.cpp}
/// sluice::TileRing<float> ring(values_per_tile);
/// ring.stream(exec, file, [&](auto tile, std::uint64_t first) { launch(exec, tile, first); });
/// @endcode
///
/// Copies of a ring share its tiles, so a ring and its copies can run only one stream() at a time.
/// A ring holds Views, and so must be destroyed before `Kokkos::finalize`.
/// @tparam Value The element type.
/// @tparam MemorySpace The Kokkos memory space of the tiles.
template <class Value, class MemorySpace = Kokkos::DefaultExecutionSpace::memory_space>
class TileRing {
 public:
  /// The type of the View that the consumer receives.
  using Tile = Kokkos::View<Value*, MemorySpace>;

  /// Allocates the tiles with the default instance of `MemorySpace`'s execution space, and fences
  /// that instance.
  /// @param values_per_tile The number of elements in a tile, at least 1.
  /// @param tiles The number of tiles, from 1 to `max_depth`. With one tile, reads and kernels do
  ///   not overlap.
  /// @throws sluice::Error `invalid_argument` if an argument is outside its limits, and the errors
  ///   of aligned_view().
  explicit TileRing(std::size_t values_per_tile, unsigned tiles = default_tiles)
      : TileRing(typename MemorySpace::execution_space(), values_per_tile, tiles) {}

  /// Like the other constructor, but allocates the tiles on the device of the execution space
  /// instance `exec`, and fences `exec`.
  /// @param exec The instance to allocate with and to fence.
  /// @param values_per_tile The number of elements in a tile, at least 1.
  /// @param tiles The number of tiles, from 1 to `max_depth`.
  template <detail::ExecutionSpace Exec>
  TileRing(const Exec& exec, std::size_t values_per_tile, unsigned tiles = default_tiles) {
    if (values_per_tile == 0 || tiles == 0 || tiles > max_depth)
      throw Error(
          ErrorKind::invalid_argument,
          "a TileRing takes 1 to " + std::to_string(max_depth) + " tiles, of one value or more");
    for (unsigned i = 0; i < tiles; ++i)
      tiles_.push_back(aligned_view<Value, MemorySpace>(exec, "sluice::TileRing", values_per_tile));
    detail::fence(exec, "sluice::TileRing: the tiles are being zeroed");
  }

  /// Reads a range tile by tile, and passes each tile to a function.
  ///
  /// The function is called in order, on the calling thread, when the tile's data is usable. It
  /// must launch its kernels on `exec`, and need not fence: a tile is refilled only after those
  /// kernels have finished. When stream() returns or throws, all reads have ended and `exec` has
  /// been fenced.
  /// @param exec The execution space instance on which `consume` launches its kernels.
  /// @param source The target to read from.
  /// @param offset The position of the first element in `source`, in bytes.
  /// @param count The number of elements to read.
  /// @param consume A function `consume(Tile tile, std::uint64_t first)`, where `first` is the
  ///   number of elements in the earlier tiles. The last tile may be shorter than the others. An
  ///   exception from the function ends the stream, and is rethrown.
  /// @param options The path and the tuning parameters of each read.
  /// @return The sum of the receipts of the reads.
  /// @throws sluice::Error `out_of_range` before any tile is consumed, if the range extends past
  ///   the end of `source`.
  /// @throws sluice::Error `invalid_argument` if the ring has been moved from or is already
  ///   streaming. The other errors of a transfer are listed under Storage.
  template <detail::ExecutionSpace Exec, class Consume>
  Receipt stream(const Exec& exec, const Storage& source, std::uint64_t offset, std::uint64_t count,
                 Consume&& consume, const Options& options = {}) const {
    const detail::Region region("sluice::TileRing::stream");
    if (tiles_.empty())
      throw Error(ErrorKind::invalid_argument, "this TileRing has been moved from");
    const StreamingGuard guard(*is_streaming_);
    require_inside(source, offset, count);
    const std::uint64_t per_tile = tiles_.front().size();
    const std::uint64_t total = (count + per_tile - 1) / per_tile;
    const auto tile = [&](std::uint64_t index) -> Tile {
      const std::size_t size = std::min(per_tile, count - index * per_tile);
      return Kokkos::subview(tiles_[index % tiles_.size()], std::make_pair(std::size_t{0}, size));
    };
    std::deque<Request> reads;
    const auto start_read = [&](std::uint64_t index) {
      if (index >= total) return;
      reads.push_back(read_async(detail::stream_of(exec), span_of(tile(index)), source,
                                 offset + index * per_tile * sizeof(Value), options));
    };

    Receipt receipt;
    std::exception_ptr failure;
    try {
      for (std::uint64_t index = 0; index < tiles_.size(); ++index) start_read(index);
      for (std::uint64_t index = 0; index < total; ++index) {
        receipt += reads.front().wait();
        reads.pop_front();
        consume(tile(index), index * per_tile);
        start_read(index + tiles_.size());
      }
    } catch (...) {
      failure = std::current_exception();
      drain(reads);
    }
    detail::fence(exec, "sluice::TileRing::stream: kernels may still use the tiles");
    if (failure) std::rethrow_exception(failure);
    return receipt;
  }

  /// Like the other overload, but streams all of `source`.
  /// @param exec The execution space instance on which `consume` launches its kernels.
  /// @param source The target to read from.
  /// @param consume A function `consume(Tile tile, std::uint64_t first)`.
  /// @param options The path and the tuning parameters of each read.
  /// @return The sum of the receipts of the reads.
  /// @throws sluice::Error `invalid_argument` if the size of `source` is not a multiple of
  ///   `sizeof(Value)`.
  template <detail::ExecutionSpace Exec, class Consume>
  Receipt stream(const Exec& exec, const Storage& source, Consume&& consume,
                 const Options& options = {}) const {
    const std::uint64_t size = source.size();
    if (size % sizeof(Value) != 0) {
      throw Error(ErrorKind::invalid_argument,
                  source.name() + " holds " + std::to_string(size) +
                      " bytes, which are no whole number of values of " +
                      std::to_string(sizeof(Value)) + "; give an offset and a count");
    }
    return stream(exec, source, 0, size / sizeof(Value), consume, options);
  }

 private:
  /// A scope guard that gives one `stream` call exclusive use of the tiles.
  class StreamingGuard {
   public:
    explicit StreamingGuard(std::atomic<bool>& is_streaming) : is_streaming_(is_streaming) {
      if (!is_streaming.exchange(true)) return;
      throw Error(ErrorKind::invalid_argument,
                  "this TileRing, or a copy of it, is streaming already; make another for each "
                  "stream that runs at the same time");
    }
    StreamingGuard(const StreamingGuard&) = delete;
    StreamingGuard& operator=(const StreamingGuard&) = delete;
    ~StreamingGuard() { is_streaming_ = false; }

   private:
    std::atomic<bool>& is_streaming_;
  };

  /// Checks the whole range, so that a bad range fails before any tile is consumed.
  static void require_inside(const Storage& source, std::uint64_t offset, std::uint64_t count) {
    const std::uint64_t size = source.size();
    if (offset <= size && count <= (size - offset) / sizeof(Value)) return;
    throw Error(ErrorKind::out_of_range, "cannot stream " + std::to_string(count) + " values of " +
                                             std::to_string(sizeof(Value)) + " bytes at offset " +
                                             std::to_string(offset) + " of " + source.name() +
                                             ": it holds only " + std::to_string(size) + " bytes");
  }

  static void drain(std::deque<Request>& reads) {
    for (Request& read : reads) {
      try {
        read.wait();
      } catch (const std::exception&) {
        // The caller gets the first failure, so later failures are dropped.
      }
    }
  }

  std::vector<Tile> tiles_;
  std::shared_ptr<std::atomic<bool>> is_streaming_ = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace sluice
