#include "execute/cached_source.hpp"

#include <cstring>

#include "base/bulk_copy.hpp"
#include "base/cpu_cache.hpp"
#include "storage/cached_bytes.hpp"

namespace sluice::detail {
namespace {

/// A step maps this many bytes at a time, which keeps the process's apparent memory use to a few
/// windows. One window holds one batch of an array.
constexpr std::size_t window_bytes = 42 * mib;

}  // namespace

CachedSource::CachedSource(const Execution& execution, const Step& step, Probe& probe)
    : execution_(execution), step_(step) {
  if (!step.is_from_mapping()) return;
  is_guarded_ = probe.is_guarded();
  if (step.access == AccessMethod::own_mapping)
    covered_ = execution.segments().covered(step.part);
  else
    mapping_ = &probe.mapping();
}

void CachedSource::read(Extent part, std::byte* packed, bool is_behind) {
  const bool is_in_tail = step_.part.end() - part.offset <= step_.evicted_tail;
  const bool streams = is_in_tail ? step_.streaming != Streaming::never
                                  : is_behind && step_.streaming == Streaming::also_while_gpu_waits;
  const Segments& segments = execution_.segments();
  if (mapping_ != nullptr && is_guarded_ && !segments.ranges.rows.empty()) {
    copy_rows(part, packed, streams);
  } else {
    segments.for_each_range(part, [&](std::uint64_t position, Extent range) {
      std::byte* memory = packed + (position - part.offset);
      if (mapping_ != nullptr) return copy(*mapping_, range, memory, streams);
      if (step_.access == AccessMethod::own_mapping)
        return read_through_windows(range, memory, streams);
      execution_.move_blocking({Direction::read, memory, range.size, range.offset});
    });
  }
  if (can_demote_cache_lines && is_in_tail && !streams) demote_cache_lines(packed, part.size);
}

void CachedSource::copy_rows(Extent part, std::byte* packed, bool streams) const {
  const Ranges& ranges = execution_.segments().ranges;
  std::size_t ahead = part.offset / ranges.row_bytes + ranges_ahead;
  execution_.segments().for_each_range(part, [&](std::uint64_t position, Extent range) {
    if (ahead < ranges.rows.size())
      prefetch_bytes(mapping_->at(ranges.rows[ahead++]), std::min(range.size, range_start_bytes));
    copy(*mapping_, range, packed + (position - part.offset), streams);
  });
}

void CachedSource::read_through_windows(Extent range, std::byte* memory, bool streams) {
  Volume& volume = execution_.volume();
  // Use `pread` for uncached data: a page fault reads far ahead, and holds a lock while it waits.
  if (step_.is_optional && range.size > largest_lookup && !seems_cached(volume, range.end() - 1))
    return execution_.move_blocking({Direction::read, memory, range.size, range.offset});
  while (range.size > 0) {
    const auto window = window_around(range.offset);
    const Extent part{range.offset, std::min(range.end(), window->extent.end()) - range.offset};
    const Extent within{part.offset - window->extent.offset, part.size};
    if (!step_.is_optional) fault_in(volume, window->pages, within, part.offset);
    copy(*window, part, memory, streams);
    memory += part.size;
    range = range.after(part.size);
  }
}

std::shared_ptr<const FileMapping> CachedSource::window_around(std::uint64_t offset) {
  // The old window is unmapped after the unlock.
  std::shared_ptr<const FileMapping> released;
  // Linux maps a huge page of the page cache with one entry if the mapping covers the whole page.
  const std::uint64_t origin = round_down(covered_.offset, huge_page_size);
  const std::uint64_t number = (offset - origin) / window_bytes;
  const std::lock_guard lock(windows_mutex_);
  auto& window = windows_.at(number % windows_.size());
  if (window && window->extent.contains({offset, 1})) return window;
  const std::uint64_t start = origin + number * window_bytes;
  const std::uint64_t end =
      std::min(start + window_bytes, round_up(covered_.end(), huge_page_size));
  try {
    released = std::exchange(window, std::make_shared<const FileMapping>(
                                         execution_.volume(), Extent{start, end - start}));
  } catch (const Error& error) {
    if (step_.is_optional) throw Error(ErrorKind::unavailable, error.what());
    throw;
  }
  return window;
}

void CachedSource::copy(const FileMapping& mapping, Extent range, std::byte* memory,
                        bool streams) const {
  const std::byte* from = mapping.at(range.offset);
  if (!is_guarded_) {
    if (const int code = copy_without_signals(memory, from, range.size)) {
      fail_system(
          code == EFAULT ? ErrorKind::io : ErrorKind::unavailable, code,
          "cannot copy from a mapping of {} at offset {}, with SIGBUS blocked or taken over",
          execution_.volume().name(), range.offset);
    }
  } else if (streams) {
    streaming_copy(memory, from, range.size);
  } else if (range.size > largest_lookup) {
    prefetching_copy(memory, from, range.size);
  } else {
    std::memcpy(memory, from, range.size);
  }
  if (!mapping.is_intact(range)) fail_lost_pages(execution_, step_);
}

}  // namespace sluice::detail
