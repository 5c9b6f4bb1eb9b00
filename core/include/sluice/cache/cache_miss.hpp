#pragma once

// Serves the cache misses of a coalesced group.
//
// The group leases a ring first, and then claims lines and slots. It never blocks on any of the
// three, and while it holds them it waits only for the controller, so it cannot deadlock. A thread
// that has read a line copies its own part before the line can be evicted, so every read lets at
// least one thread finish.

#include <sluice/cache/cache_memory.hpp>
#include <sluice/cache/group_copy.hpp>
#include <sluice/kernel/team_io.hpp>

#if defined(__SANITIZE_THREAD__)
#define SLUICE_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define SLUICE_THREAD_SANITIZER
#endif
#endif

#if defined(SLUICE_THREAD_SANITIZER) && !SLUICE_ON_DEVICE
// NOLINTBEGIN(bugprone-reserved-identifier): ThreadSanitizer's names
extern "C" void AnnotateIgnoreReadsBegin(const char* file, int line);
extern "C" void AnnotateIgnoreReadsEnd(const char* file, int line);
// NOLINTEND(bugprone-reserved-identifier)
#endif

namespace sluice::detail {

/// Runs a copy from a slot that another thread may be refilling. The caller discards the copy in
/// that case, which ThreadSanitizer cannot know, so the reads are hidden from the sanitizer.
template <class Copy>
SLUICE_FUNCTION void copy_optimistically(const Copy& copy) {
#if defined(SLUICE_THREAD_SANITIZER) && !SLUICE_ON_DEVICE
  AnnotateIgnoreReadsBegin(__FILE__, __LINE__);
  copy();
  AnnotateIgnoreReadsEnd(__FILE__, __LINE__);
#else
  copy();
#endif
  // The copy's loads are ordered before the load of the entry that validates them.
  order_loads();
}

/// The bytes that one thread needs from one line. For a prefetch, `size` is zero.
struct LinePart {
  SLUICE_FUNCTION ThreadCopy copy_from(const std::byte* slot) const {
    return {to, slot + place, size};
  }

  bool is_wanted = false;
  std::uint32_t line = 0;
  std::uint32_t place = 0;
  std::uint32_t size = 0;
  std::byte* to = nullptr;
};

/// Copies the parts whose lines are present, and clears their `is_wanted`. Returns the entry that
/// this thread saw.
template <class Team>
SLUICE_FUNCTION LineEntry copy_if_present(const Team& group, const CacheLayout& layout,
                                          LinePart& part) {
  const LineTable table(layout.table);
  const LineEntry entry = part.is_wanted ? table.look(part.line) : LineEntry{};
  if (!group.ballot(entry.is_present())) return entry;
  group.barrier();
  copy_optimistically([&] {
    copy_cooperatively(
        group, entry.is_present() ? part.copy_from(layout.slot(entry.slot())) : ThreadCopy{});
  });
  group.barrier();
  if (entry.is_present() && table.confirm(part.line, entry)) part.is_wanted = false;
  return entry;
}

/// Returns the failure of any thread's read since the host last collected the results.
SLUICE_FUNCTION KernelStatus failure_of_reads(const RingSet& rings) {
  if (load_relaxed(&rings.failure->controller_lost) != 0) return KernelStatus::controller_lost;
  return static_cast<KernelStatus>(load_relaxed(&rings.failure->status));
}

template <class Team>
class CacheMiss {
 public:
  SLUICE_FUNCTION CacheMiss(const Team& group, const CacheState& state)
      : group_(group),
        layout_(state.layout),
        rings_(state.rings),
        io_(group, state.rings, group.number()) {}

  /// Fills each thread's part. A part that cannot be read is set to zeros.
  SLUICE_FUNCTION KernelStatus serve(LinePart part) {
    Watchdog watchdog(rings_);
    for (bool is_stuck = false;;) {
      const LineEntry entry = copy_if_present(group_, layout_, part);
      if (!group_.ballot(part.is_wanted)) return KernelStatus::ok;
      if (const KernelStatus failure = pause_and_check(watchdog, is_stuck);
          failure != KernelStatus::ok) {
        for (std::uint32_t at = 0; part.is_wanted && at < part.size; ++at) part.to[at] = {};
        return part.is_wanted ? failure : KernelStatus::ok;
      }
      const bool is_missing = part.is_wanted && entry.is_missing();
      is_stuck =
          !(group_.ballot(is_missing) && io_.try_take_ring() && fill(part, entry, is_missing));
    }
  }

 private:
  /// Returns the failure of any read so far, after a pause if the group `is_stuck`. After a failed
  /// read, no thread reads or waits any more. The line and the slot of that read stay claimed until
  /// the host empties the cache.
  SLUICE_FUNCTION KernelStatus pause_and_check(Watchdog& watchdog, bool is_stuck) const {
    KernelStatus failure = KernelStatus::ok;
    if (group_.rank() == 0) {
      if (rings_.is_inherited() || (is_stuck && !watchdog.pause()))
        TeamRound<Team>::record_failure(rings_, KernelStatus::controller_lost, true, {});
      failure = failure_of_reads(rings_);
    }
    return static_cast<KernelStatus>(group_.share(static_cast<std::uint64_t>(failure)));
  }

  /// Reads the missing lines on the ring that the group holds, and releases the ring. Returns false
  /// if no line was read.
  SLUICE_FUNCTION bool fill(LinePart& part, LineEntry seen, bool is_missing) {
    const LineTable table(layout_.table);
    const bool is_prefetch = part.size == 0;
    const SlotClaim claim = is_missing ? table.claim(part.line, seen, is_prefetch) : SlotClaim{};
    // The update of the evicted line's entry is ordered before the stores that overwrite its slot.
    order_accesses();
    const TeamRange range = claim ? range_of(part.line, claim.slot) : TeamRange{};
    if (io_.read_on_taken_ring(range) != KernelStatus::ok) return false;
    copy_cooperatively(group_, claim ? part.copy_from(range.memory) : ThreadCopy{});
    group_.barrier();
    if (claim) {
      table.publish(part.line, claim);
      part.is_wanted = false;
      CacheCounters& tally = layout_.tallies[group_.number() & layout_.last_tally];
      add_to(is_prefetch ? &tally.prefetches : &tally.misses, 1);
      if (claim.has_evicted) add_to(&tally.evictions, 1);
    }
    return static_cast<bool>(group_.ballot(static_cast<bool>(claim)));
  }

  SLUICE_FUNCTION TeamRange range_of(std::uint32_t line, std::uint32_t slot) const {
    const std::uint64_t start = std::uint64_t{line} * layout_.line_bytes();
    const std::uint64_t left = layout_.value_count * layout_.value_bytes - start;
    return {layout_.slot(slot), left < layout_.line_bytes() ? left : layout_.line_bytes(),
            layout_.offset + start};
  }

  const Team& group_;
  const CacheLayout& layout_;
  const RingSet& rings_;
  TeamIo<Team> io_;
};

/// Not inlined, so that a kernel contains the queue engine once, and not at every indexing site.
/// The exceptions are HIP and relocatable device code, where a separate function could take more
/// registers than the kernel's launch bounds allow.
template <class Team>
#if !defined(__CUDACC_RDC__) && !defined(__HIP_DEVICE_COMPILE__)
__attribute__((noinline))
#endif
SLUICE_FUNCTION KernelStatus
serve_miss(Team group, const CacheState* state, LinePart part) {
  return CacheMiss<Team>(group, *state).serve(part);
}

}  // namespace sluice::detail
