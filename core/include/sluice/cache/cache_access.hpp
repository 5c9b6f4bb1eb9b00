#pragma once

// The accesses of a coalesced group to a cache, in units of elements. Each thread passes its own
// arguments.

#include <sluice/cache/cache_miss.hpp>

namespace sluice::detail {

template <class Team>
class CacheAccess {
 public:
  SLUICE_FUNCTION CacheAccess(const Team& group, const CacheLayout& layout)
      : group_(group), layout_(layout) {}

  /// Returns one element, or zeros if it cannot be read.
  template <class Value>
  SLUICE_FUNCTION Value value_at(std::uint64_t index) const {
    Value value{};
    if (group_.rank() == 0) count(group_.size(), group_.size() * sizeof(Value));
    LinePart part{check_range(index, 1), layout_.line_of(index), layout_.place_in_line(index),
                  sizeof(Value)};
    const LineTable table(layout_.table);
    if (const LineEntry entry = part.is_wanted ? table.look(part.line) : LineEntry{};
        entry.is_present()) {
      const std::byte* bytes = layout_.slot(entry.slot()) + part.place;
      copy_optimistically([&] { value = *reinterpret_cast<const Value*>(bytes); });
      part.is_wanted = !table.confirm(part.line, entry);
    }
    if (group_.ballot(part.is_wanted)) {
      // The miss fills a copy, because taking the address of `value` would move it out of
      // registers.
      Value fetched = value;
      part.to = reinterpret_cast<std::byte*>(&fetched);
      (void)serve_miss(group_, layout_.state, part);
      value = fetched;
    }
    return value;
  }

  /// Copies `values` elements, starting at index `first`. Of the lines that hold them, this thread
  /// handles number `share`, and then every `shares`-th line.
  SLUICE_FUNCTION KernelStatus read(std::byte* to, std::uint64_t first, std::uint64_t values,
                                    std::uint32_t share = 0, std::uint32_t shares = 1) const {
    KernelStatus status = KernelStatus::ok;
    if (!check_range(first, values)) {
      status = KernelStatus::outside_target;
    } else if (to == nullptr && values > 0) {
      record_misuse(status = KernelStatus::outside_memory, first, values);
    }
    const std::uint64_t end = status == KernelStatus::ok && values > 0 ? first + values : 0;
    for (std::uint64_t line = std::uint64_t{layout_.line_of(first)} + share;; line += shares) {
      LinePart part = part_of(line, to, first, end);
      const LaneSet wanting = group_.ballot(part.is_wanted);
      if (!wanting) return status;
      count(part, group_.shuffle_from(wanting.first(), part.size));
      (void)copy_if_present(group_, layout_, part);
      if (!group_.ballot(part.is_wanted)) continue;
      const KernelStatus outcome = serve_miss(group_, layout_.state, part);
      if (outcome != KernelStatus::ok) status = outcome;
    }
  }

  /// Loads a line into the cache. `line` must be in range.
  SLUICE_FUNCTION void prefetch(std::uint32_t line) const {
    (void)serve_miss(group_, layout_.state, {true, line});
  }

 private:
  SLUICE_FUNCTION LinePart part_of(std::uint64_t line, std::byte* to, std::uint64_t first,
                                   std::uint64_t end) const {
    const std::uint64_t line_start = line << layout_.line_shift;
    if (line_start >= end) return {};
    const std::uint64_t line_end = (line + 1) << layout_.line_shift;
    const std::uint64_t start = first > line_start ? first : line_start;
    const auto values = static_cast<std::uint32_t>((end < line_end ? end : line_end) - start);
    return {true, static_cast<std::uint32_t>(line), layout_.place_in_line(start),
            values * layout_.value_bytes, to + (start - first) * layout_.value_bytes};
  }

  SLUICE_FUNCTION bool check_range(std::uint64_t first, std::uint64_t values) const {
    if (first <= layout_.value_count && values <= layout_.value_count - first) return true;
    record_misuse(KernelStatus::outside_target, first, values);
    return false;
  }

  SLUICE_FUNCTION void record_misuse(KernelStatus status, std::uint64_t first,
                                     std::uint64_t values) const {
    CacheMisuse& misuse = layout_.state->misuse;
    if (compare_exchange(&misuse.status, 0, static_cast<std::uint32_t>(status)) != 0) return;
    misuse.first = first;
    misuse.count = values;
  }

  /// Updates the statistics. To save atomics, one thread counts all parts that have `usual_size`.
  SLUICE_FUNCTION void count(const LinePart& part, std::uint32_t usual_size) const {
    const std::uint64_t usual = group_.ballot(part.size == usual_size).size();
    if (group_.rank() == 0) count(usual, usual * usual_size);
    if (part.is_wanted && part.size != usual_size) count(1, part.size);
  }

  SLUICE_FUNCTION void count(std::uint64_t lookups, std::uint64_t bytes) const {
    CacheCounters& tally = layout_.tallies[group_.number() & layout_.last_tally];
    add_to(&tally.lookups, lookups);
    add_to(&tally.bytes_used, bytes);
  }

  const Team& group_;
  const CacheLayout& layout_;
};

/// Returns the failure of any thread since the host last collected the results.
SLUICE_FUNCTION KernelStatus failure_of(const CacheLayout& layout) {
  const KernelStatus failure = failure_of_reads(layout.state->rings);
  if (failure != KernelStatus::ok) return failure;
  return static_cast<KernelStatus>(load_relaxed(&layout.state->misuse.status));
}

}  // namespace sluice::detail
