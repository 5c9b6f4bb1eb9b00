#pragma once

#include <algorithm>
#include <bit>

#include "base/sizes.hpp"

// Every number by which the planner chooses. docs/paths.md has those that a user can notice.
namespace sluice::detail::thresholds {

/// Below this, Linux's read-ahead and write-back keep a drive busier than one request can.
inline constexpr std::size_t smallest_worth_bypassing = 4 * mib;
/// A drive serves this many small reads at once far faster than a few threads can wait for them.
inline constexpr std::size_t fewest_ranges_worth_a_queue = 64;
/// Exporting device memory, or mapping host memory for a drive, costs more than a shorter copy.
inline constexpr std::size_t smallest_worth_exporting = 4 * mib;

/// This many threads fill a PCIe 5 link with `pread`. Fewer copy out of a mapping, which is twice
/// as fast for each, but makes many threads wait for each other where the cache has small folios.
inline constexpr unsigned threads_that_fill_a_link = 12;
/// A mapping that one request makes and ends costs more than `pread` loses on less.
inline constexpr std::size_t smallest_worth_mapping = 4 * mib;
/// Scattered ranges share such mappings only if they fill this much of what they span.
inline constexpr std::size_t sparsest_worth_mapping = 4;
/// Fewer lookups do not repay the samples that show whether they are cached.
inline constexpr std::size_t fewest_lookups_worth_mapping = 1024;

/// Shorter ranges of a pinned mapping are gathered by the CPU, rather than copied one by one.
inline constexpr std::size_t smallest_device_copy = 256 * kib;
/// Shorter places in host memory are filled from staging memory, rather than by a call each.
inline constexpr std::size_t smallest_place_worth_a_call = 16 * kib;

/// A request of up to this size stays on one thread while others keep the CPUs busy.
inline constexpr std::size_t largest_for_one_thread = 16 * mib;
inline constexpr std::size_t lone_piece = mib;
/// Up to this size, a read would still be in the cores' own caches when the GPU comes for it.
inline constexpr std::size_t largest_short_read = 64 * mib;
/// The same goes for this much at the end of a longer one.
inline constexpr std::size_t cooled_tail = 32 * mib;
/// The extra work of demoting pays only if this many threads share it.
inline constexpr unsigned fewest_threads_that_demote = 8;
/// With more, stores that go past the caches are slower than those that do not.
inline constexpr unsigned most_threads_that_stream = 5;
/// Each range that is stored past the caches ends with a wait for those stores. Only a short read
/// gains on ranges as small as this.
inline constexpr std::size_t shortest_range_that_streams = 4 * kib;
/// Queueing a copy to a place of up to this size takes about as long as the copy, or longer.
inline constexpr std::size_t largest_scattered_place = 64 * kib;
/// From this size on, such copies are queued by several threads.
inline constexpr std::size_t smallest_worth_dealing_out = 4 * mib;

/// What one read from the page cache may hold of the staging ring.
inline constexpr std::size_t staged_in_flight = 64 * mib;
inline constexpr std::size_t smallest_copy_piece = 64 * kib;
inline constexpr std::size_t largest_copy_piece = 512 * kib;
inline constexpr std::size_t queue_piece = mib;
inline constexpr unsigned queue_depth = 32;
inline constexpr unsigned queue_depth_for_each_drive = 8;
/// The software controller works on a piece while the one before it is copied on.
inline constexpr unsigned emulated_depth = 2;
inline constexpr std::size_t write_piece = mib;
/// A call holds its file's lock against other writes, and cannot be cancelled.
inline constexpr std::size_t longest_write_call = 8 * mib;
inline constexpr unsigned write_depth = 3;
/// What `mapped` pins at a time.
inline constexpr std::size_t pinned_window = 32 * mib;
/// What `naive` moves at a time if the memory or the storage has gaps.
inline constexpr std::size_t plain_piece = 64 * mib;

/// A GPU's copy engine is slow on shorter rows, so a kernel packs and unpacks them.
inline constexpr std::size_t shortest_engine_row = 128;
/// A smaller transfer does not repay the loading of that kernel.
inline constexpr std::size_t smallest_worth_a_kernel = 64 * kib;

/// Small enough that every thread gets some and the first is ready early, and large enough to hide
/// a system call. Out of a mapping, threads should not fault on the same page table.
[[nodiscard]] inline std::size_t copy_piece(std::size_t size, unsigned threads, bool maps = false) {
  return std::clamp(std::bit_floor(size / (std::size_t{4} * threads)), smallest_copy_piece,
                    maps ? 2 * mib : largest_copy_piece);
}

/// Each of cuFile's calls ends with a wait for its own copy, so larger pieces suit it.
[[nodiscard]] inline std::size_t vendor_piece(std::size_t size, unsigned threads) {
  return std::clamp(std::bit_floor(size / threads), 128 * kib, 4 * mib);
}

}  // namespace sluice::detail::thresholds
