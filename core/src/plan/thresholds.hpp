#pragma once

#include <algorithm>
#include <bit>

#include "base/sizes.hpp"

// All thresholds of the planner. docs/paths.md lists the thresholds that a user can observe.
namespace sluice::detail::thresholds {

/// Below this size, Linux's read-ahead and write-back keep a drive busier than one O_DIRECT request
/// can.
inline constexpr std::size_t smallest_worth_bypassing = 4 * mib;
/// From this many small reads on, one deep queue is far faster than blocking reads on a few
/// threads.
inline constexpr std::size_t fewest_ranges_worth_a_queue = 64;
/// Below this size, a copy costs less than exporting device memory or mapping host memory for DMA.
inline constexpr std::size_t smallest_worth_exporting = 4 * mib;

/// This many threads saturate PCIe 5 with `pread`. With fewer threads, reads copy from a mapping. A
/// mapping is twice as fast per thread, but many threads contend on it if the page cache has small
/// folios.
inline constexpr unsigned threads_to_saturate_pcie = 12;
/// Below this size, creating and destroying a mapping for one request costs more than it saves over
/// `pread`.
inline constexpr std::size_t smallest_worth_mapping = 4 * mib;
/// Scattered ranges use a temporary mapping only if they fill at least 1/N of the range they span.
inline constexpr std::size_t sparsest_worth_mapping = 4;
/// With fewer lookups, sampling the page cache costs more than a mapping saves.
inline constexpr std::size_t fewest_lookups_worth_mapping = 1024;

/// Shorter ranges of a pinned mapping are gathered by the CPU, instead of one GPU copy per range.
inline constexpr std::size_t smallest_device_copy = 256 * kib;
/// Shorter places in host memory are filled from staging memory, instead of by one system call
/// each.
inline constexpr std::size_t smallest_place_worth_a_call = 16 * kib;

/// A request of up to this size stays on one thread while others keep the CPUs busy.
inline constexpr std::size_t largest_for_one_thread = 16 * mib;
inline constexpr std::size_t lone_piece = mib;
/// Up to this size, a read's data would still be in the cores' private caches when the GPU copies
/// it.
inline constexpr std::size_t largest_short_read = 64 * mib;
/// This much of the end of a longer read would also still be in the private caches.
inline constexpr std::size_t evicted_tail = 32 * mib;
/// Demoting cache lines pays off only if at least this many threads share the extra work.
inline constexpr unsigned fewest_threads_that_demote = 8;
/// With more threads, non-temporal stores are slower than ordinary stores.
inline constexpr unsigned most_threads_that_stream = 5;
/// Each range that is copied with non-temporal stores ends with a store fence. Ranges as small as
/// this benefit only in a short read.
inline constexpr std::size_t shortest_range_that_streams = 4 * kib;
/// Enqueueing a copy of up to this size takes at least about as long as the copy itself.
inline constexpr std::size_t largest_scattered_place = 64 * kib;
/// From this transfer size on, several threads enqueue such small copies.
inline constexpr std::size_t smallest_worth_scatter_pumps = 4 * mib;

/// The most staging memory that one read from the page cache may hold.
inline constexpr std::size_t staged_in_flight = 64 * mib;
inline constexpr std::size_t smallest_copy_piece = 64 * kib;
inline constexpr std::size_t largest_copy_piece = 512 * kib;
inline constexpr std::size_t queue_piece = mib;
inline constexpr unsigned queue_depth = 32;
inline constexpr unsigned queue_depth_for_each_drive = 8;
/// The software controller works on one piece while the previous piece is copied to its
/// destination.
inline constexpr unsigned emulated_depth = 2;
inline constexpr std::size_t write_piece = mib;
/// A write call holds the file's lock against other writes and cannot be cancelled, so its size is
/// limited.
inline constexpr std::size_t longest_write_call = 8 * mib;
inline constexpr unsigned write_depth = 3;
/// The number of bytes that the path `mapped` pins at a time.
inline constexpr std::size_t pinned_window = 32 * mib;
/// The number of bytes that the path `naive` moves at a time if the memory or the storage has gaps.
inline constexpr std::size_t plain_piece = 64 * mib;

/// A GPU's copy engine is slow on shorter rows, so a kernel packs and unpacks them.
inline constexpr std::size_t shortest_engine_row = 128;
/// For a smaller transfer, loading the packing kernel costs more than it saves.
inline constexpr std::size_t smallest_worth_a_kernel = 64 * kib;

/// Returns the piece size for a copy out of the page cache. Pieces are small enough that every
/// thread gets several and the first is ready early, and large enough to amortize a system call.
/// With a mapping they may be larger, so that threads do not fault on the same page table.
[[nodiscard]] inline std::size_t copy_piece(std::size_t size, unsigned threads, bool maps = false) {
  return std::clamp(std::bit_floor(size / (std::size_t{4} * threads)), smallest_copy_piece,
                    maps ? 2 * mib : largest_copy_piece);
}

/// Each cuFile call waits for its own copy, so cuFile works best with larger pieces.
[[nodiscard]] inline std::size_t vendor_piece(std::size_t size, unsigned threads) {
  return std::clamp(std::bit_floor(size / threads), 128 * kib, 4 * mib);
}

}  // namespace sluice::detail::thresholds
