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

/// A few Views through which a range of storage passes, so that later tiles are read while kernels
/// work on this one. Copies share the Views, and only one stream can use them at a time.
template <class Value, class MemorySpace = Kokkos::DefaultExecutionSpace::memory_space>
class TileRing {
 public:
  using Tile = Kokkos::View<Value*, MemorySpace>;

  /// With one tile, reading and working take turns.
  explicit TileRing(std::size_t values_per_tile, unsigned tiles = default_tiles)
      : TileRing(typename MemorySpace::execution_space(), values_per_tile, tiles) {}

  /// On the device of `exec`.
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

  /// Calls `consume(tile, first)` for each tile of `count` values from the byte `offset` on, in
  /// order and on this thread. `first` counts the values before the tile, and the last tile may be
  /// shorter. `consume` launches its kernels on `exec` and need not fence: the tile is not refilled
  /// until they have ended. When this returns or throws, no read and no such kernel is left.
  template <detail::ExecutionSpace Exec, class Consume>
  Receipt stream(const Exec& exec, const Storage& source, std::uint64_t offset, std::uint64_t count,
                 Consume&& consume, const Options& options = {}) const {
    const detail::Region region("sluice::TileRing::stream");
    if (tiles_.empty())
      throw Error(ErrorKind::invalid_argument, "this TileRing has been moved from");
    const Turn turn(*is_streaming_);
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

  /// All of `source`, which must be whole values.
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
  /// One stream's use of the tiles.
  class Turn {
   public:
    explicit Turn(std::atomic<bool>& is_streaming) : is_streaming_(is_streaming) {
      if (!is_streaming.exchange(true)) return;
      throw Error(ErrorKind::invalid_argument,
                  "this TileRing, or a copy of it, is streaming already; make another for each "
                  "stream that runs at the same time");
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { is_streaming_ = false; }

   private:
    std::atomic<bool>& is_streaming_;
  };

  /// Before any tile is consumed.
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
        // The first failure is the one that the caller gets.
      }
    }
  }

  std::vector<Tile> tiles_;
  std::shared_ptr<std::atomic<bool>> is_streaming_ = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace sluice
