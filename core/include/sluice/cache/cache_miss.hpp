#pragma once

// How a cohort gets the parts of lines that its threads want.
//
// It takes a ring before it claims lines and slots, and waits for neither of the three. While it
// has them it waits for the controller alone. A thread that has read a line takes its own part
// before anyone can evict it, so every read ends at least one thread's wait.

#include <sluice/cache/cache_memory.hpp>
#include <sluice/cache/cohort_copy.hpp>
#include <sluice/kernel/team_io.hpp>

#if defined(__SANITIZE_THREAD__)
#define SLUICE_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define SLUICE_THREAD_SANITIZER
#endif
#endif

#if defined(SLUICE_THREAD_SANITIZER) && !SLUICE_ON_DEVICE
// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizer's own
extern "C" void AnnotateIgnoreReadsBegin(const char* file, int line);
extern "C" void AnnotateIgnoreReadsEnd(const char* file, int line);
// NOLINTEND(bugprone-reserved-identifier)
#endif

namespace sluice::detail {

/// For a copy from a slot that may be refilled meanwhile. Such a copy is thrown away, which the
/// thread sanitizer cannot know.
template <class Copy>
SLUICE_FUNCTION void copy_on_trust(const Copy& copy) {
#if defined(SLUICE_THREAD_SANITIZER) && !SLUICE_ON_DEVICE
  AnnotateIgnoreReadsBegin(__FILE__, __LINE__);
  copy();
  AnnotateIgnoreReadsEnd(__FILE__, __LINE__);
#else
  copy();
#endif
  // The loads come before the look at the entry that confirms them.
  order_loads();
}

/// What one thread wants of one line. A prefetch wants no bytes of it.
struct LinePart {
  SLUICE_FUNCTION OwnCopy copy_from(const std::byte* slot) const {
    return {to, slot + place, size};
  }

  bool is_wanted = false;
  std::uint32_t line = 0;
  std::uint32_t place = 0;
  std::uint32_t size = 0;
  std::byte* to = nullptr;
};

/// Copies the parts whose lines are present, which are then no longer wanted. Returns the entry
/// that this thread saw.
template <class Team>
SLUICE_FUNCTION LineEntry copy_if_present(const Team& cohort, const CacheLayout& layout,
                                          LinePart& part) {
  const LineTable table(layout.table);
  const LineEntry entry = part.is_wanted ? table.look(part.line) : LineEntry{};
  if (!cohort.those_with(entry.is_present())) return entry;
  cohort.barrier();
  copy_on_trust([&] {
    copy_together(cohort,
                  entry.is_present() ? part.copy_from(layout.slot(entry.slot())) : OwnCopy{});
  });
  cohort.barrier();
  if (entry.is_present() && table.confirm(part.line, entry)) part.is_wanted = false;
  return entry;
}

/// What a read of any thread has met since the host last looked.
SLUICE_FUNCTION KernelStatus failure_of_reads(const RingSet& rings) {
  if (load_relaxed(&rings.failure->controller_lost) != 0) return KernelStatus::controller_lost;
  return static_cast<KernelStatus>(load_relaxed(&rings.failure->status));
}

template <class Team>
class CacheMiss {
 public:
  SLUICE_FUNCTION CacheMiss(const Team& cohort, const CacheState& state)
      : cohort_(cohort),
        layout_(state.layout),
        rings_(state.rings),
        io_(cohort, state.rings, cohort.number()) {}

  /// A part that cannot be had becomes zeros.
  SLUICE_FUNCTION KernelStatus serve(LinePart part) {
    Watchdog watchdog(rings_);
    for (bool is_stuck = false;;) {
      const LineEntry entry = copy_if_present(cohort_, layout_, part);
      if (!cohort_.those_with(part.is_wanted)) return KernelStatus::ok;
      if (const KernelStatus failure = go_on(watchdog, is_stuck); failure != KernelStatus::ok) {
        for (std::uint32_t at = 0; part.is_wanted && at < part.size; ++at) part.to[at] = {};
        return part.is_wanted ? failure : KernelStatus::ok;
      }
      const bool is_missing = part.is_wanted && entry.is_missing();
      is_stuck =
          !(cohort_.those_with(is_missing) && io_.try_take_ring() && fill(part, entry, is_missing));
    }
  }

 private:
  /// Pauses if the cohort `is_stuck`. Once any read has failed, nothing more is read or waited for,
  /// and its line and its slot stay claimed until the host empties the cache.
  SLUICE_FUNCTION KernelStatus go_on(Watchdog& watchdog, bool is_stuck) const {
    KernelStatus failure = KernelStatus::ok;
    if (cohort_.rank() == 0) {
      if (rings_.is_inherited() || (is_stuck && !watchdog.pause()))
        TeamRound<Team>::record_failure(rings_, KernelStatus::controller_lost, true, {});
      failure = failure_of_reads(rings_);
    }
    return static_cast<KernelStatus>(cohort_.share(static_cast<std::uint64_t>(failure)));
  }

  /// The cohort has a ring, and gives it back. False if it has read nothing.
  SLUICE_FUNCTION bool fill(LinePart& part, LineEntry seen, bool is_missing) {
    const LineTable table(layout_.table);
    const bool is_prefetch = part.size == 0;
    const SlotClaim claim = is_missing ? table.claim(part.line, seen, is_prefetch) : SlotClaim{};
    // The evicted line's entry comes before the bytes that overwrite it.
    order_accesses();
    const TeamRange range = claim ? range_of(part.line, claim.slot) : TeamRange{};
    if (io_.read_on_taken_ring(range) != KernelStatus::ok) return false;
    copy_together(cohort_, claim ? part.copy_from(range.memory) : OwnCopy{});
    cohort_.barrier();
    if (claim) {
      table.publish(part.line, claim);
      part.is_wanted = false;
      CacheTally& tally = layout_.tallies[cohort_.number() & layout_.last_tally];
      add_to(is_prefetch ? &tally.prefetches : &tally.misses, 1);
      if (claim.has_evicted) add_to(&tally.evictions, 1);
    }
    return static_cast<bool>(cohort_.those_with(static_cast<bool>(claim)));
  }

  SLUICE_FUNCTION TeamRange range_of(std::uint32_t line, std::uint32_t slot) const {
    const std::uint64_t start = std::uint64_t{line} * layout_.line_bytes();
    const std::uint64_t left = layout_.value_count * layout_.value_bytes - start;
    return {layout_.slot(slot), left < layout_.line_bytes() ? left : layout_.line_bytes(),
            layout_.offset + start};
  }

  const Team& cohort_;
  const CacheLayout& layout_;
  const RingSet& rings_;
  TeamIo<Team> io_;
};

/// Apart, so that the queue engine is in a kernel once and not at each place that indexes. With
/// relocatable device code it would then take all registers, whatever a kernel's launch bounds.
template <class Team>
#if !defined(__CUDACC_RDC__) && !defined(__HIP_DEVICE_COMPILE__)
__attribute__((noinline))
#endif
SLUICE_FUNCTION KernelStatus
serve_miss(Team cohort, const CacheState* state, LinePart part) {
  return CacheMiss<Team>(cohort, *state).serve(part);
}

}  // namespace sluice::detail
