#pragma once

// The calls of a cohort on a cache, in values. Each thread has arguments of its own.

#include <sluice/cache/cache_miss.hpp>

namespace sluice::detail {

template <class Team>
class CacheAccess {
 public:
  SLUICE_FUNCTION CacheAccess(const Team& cohort, const CacheLayout& layout)
      : cohort_(cohort), layout_(layout) {}

  /// Zeros if it cannot be had.
  template <class Value>
  SLUICE_FUNCTION Value value_at(std::uint64_t index) const {
    Value value{};
    if (cohort_.rank() == 0) count(cohort_.size(), cohort_.size() * sizeof(Value));
    LinePart part{admits(index, 1), layout_.line_of(index), layout_.place_in_line(index),
                  sizeof(Value)};
    const LineTable table(layout_.table);
    if (const LineEntry entry = part.is_wanted ? table.look(part.line) : LineEntry{};
        entry.is_present()) {
      const std::byte* bytes = layout_.slot(entry.slot()) + part.place;
      copy_on_trust([&] { value = *reinterpret_cast<const Value*>(bytes); });
      part.is_wanted = !table.confirm(part.line, entry);
    }
    if (cohort_.those_with(part.is_wanted)) {
      // A variable whose address is taken leaves the registers, which `value` should not.
      Value fetched = value;
      part.to = reinterpret_cast<std::byte*>(&fetched);
      (void)serve_miss(cohort_, layout_.state, part);
      value = fetched;
    }
    return value;
  }

  /// Copies `values` of them from `first` on. Of the lines that they lie in, this thread takes
  /// number `share`, and then every one that is `shares` further.
  SLUICE_FUNCTION KernelStatus read(std::byte* to, std::uint64_t first, std::uint64_t values,
                                    std::uint32_t share = 0, std::uint32_t shares = 1) const {
    KernelStatus status = KernelStatus::ok;
    if (!admits(first, values)) {
      status = KernelStatus::outside_target;
    } else if (to == nullptr && values > 0) {
      refuse(status = KernelStatus::outside_memory, first, values);
    }
    const std::uint64_t end = status == KernelStatus::ok && values > 0 ? first + values : 0;
    for (std::uint64_t line = std::uint64_t{layout_.line_of(first)} + share;; line += shares) {
      LinePart part = part_of(line, to, first, end);
      const LaneSet wanting = cohort_.those_with(part.is_wanted);
      if (!wanting) return status;
      count(part, cohort_.word_of(wanting.first(), part.size));
      (void)copy_if_present(cohort_, layout_, part);
      if (!cohort_.those_with(part.is_wanted)) continue;
      const KernelStatus outcome = serve_miss(cohort_, layout_.state, part);
      if (outcome != KernelStatus::ok) status = outcome;
    }
  }

  /// The line is one of the array's.
  SLUICE_FUNCTION void prefetch(std::uint32_t line) const {
    (void)serve_miss(cohort_, layout_.state, {true, line});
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

  SLUICE_FUNCTION bool admits(std::uint64_t first, std::uint64_t values) const {
    if (first <= layout_.value_count && values <= layout_.value_count - first) return true;
    refuse(KernelStatus::outside_target, first, values);
    return false;
  }

  SLUICE_FUNCTION void refuse(KernelStatus status, std::uint64_t first,
                              std::uint64_t values) const {
    CacheMisuse& misuse = layout_.state->misuse;
    if (compare_exchange(&misuse.status, 0, static_cast<std::uint32_t>(status)) != 0) return;
    misuse.first = first;
    misuse.count = values;
  }

  /// One thread counts for all whose parts have the usual size.
  SLUICE_FUNCTION void count(const LinePart& part, std::uint32_t usual_size) const {
    const std::uint64_t usual = cohort_.those_with(part.size == usual_size).size();
    if (cohort_.rank() == 0) count(usual, usual * usual_size);
    if (part.is_wanted && part.size != usual_size) count(1, part.size);
  }

  SLUICE_FUNCTION void count(std::uint64_t lookups, std::uint64_t bytes) const {
    CacheTally& tally = layout_.tallies[cohort_.number() & layout_.last_tally];
    add_to(&tally.lookups, lookups);
    add_to(&tally.bytes_used, bytes);
  }

  const Team& cohort_;
  const CacheLayout& layout_;
};

/// What any thread has met since the host last looked.
SLUICE_FUNCTION KernelStatus failure_of(const CacheLayout& layout) {
  const KernelStatus failure = failure_of_reads(layout.state->rings);
  if (failure != KernelStatus::ok) return failure;
  return static_cast<KernelStatus>(load_relaxed(&layout.state->misuse.status));
}

}  // namespace sluice::detail
