#pragma once

// The table that maps the lines of a stored array to the slots of a cache, and the steps by which
// one thread updates the table. No step waits.
//
// Reads are optimistic, as with a seqlock. A reader loads the line's entry, copies from the slot,
// and keeps the copy only if the entry has not changed. A hit therefore takes no lock.
//
// The eviction policy is 2Q. A missed line goes into one of a few probationary slots, which are
// reused in FIFO order however often they are hit. Only a line that is missed again soon after its
// eviction goes into a main slot. The main slots use CLOCK, which spares lines that have been hit.
// A scan therefore displaces only the probationary slots.

#include <cstdint>

#include <sluice/kernel/primitives.hpp>

namespace sluice::detail {

inline constexpr std::uint32_t max_cache_slots = 1U << 28;
inline constexpr std::uint32_t no_slot = 0xffffffff;

/// The table entry of one line. From the most significant bit: a stamp (32 bits), a slot (28), a
/// state (2), and a saturating count of hits (2).
struct LineEntry {
  enum State : std::uint32_t { absent, evicted_from_probation, loading, present };
  static constexpr std::uint32_t max_hits = 3;

  SLUICE_FUNCTION static LineEntry of(State state, std::uint32_t stamp = 0, std::uint32_t slot = 0,
                                      std::uint32_t hits = 0) {
    return {std::uint64_t{stamp} << 32 | slot << 4 | state << 2 | hits};
  }

  /// The sequence number of the fill that loaded the line, or that evicted it.
  SLUICE_FUNCTION std::uint32_t stamp() const { return static_cast<std::uint32_t>(word >> 32); }
  SLUICE_FUNCTION std::uint32_t slot() const { return static_cast<std::uint32_t>(word) >> 4; }
  SLUICE_FUNCTION State state() const { return static_cast<State>(word >> 2 & 3); }
  SLUICE_FUNCTION std::uint32_t hits() const { return word & max_hits; }
  SLUICE_FUNCTION bool is_present() const { return state() == present; }
  SLUICE_FUNCTION bool is_missing() const { return state() < loading; }

  std::uint64_t word = 0;
};

/// The counters of the eviction policy, which only increase. The last two are the clock hands.
struct CacheHands {
  std::uint32_t fills = 0;
  /// The number of slots that have ever been used.
  std::uint32_t used = 0;
  std::uint32_t probation = 0;
  std::uint32_t main = 0;
};

/// The memory of the table. If the memory is zeroed, the cache is empty.
struct LineTableMemory {
  /// One `LineEntry` per line of the array.
  std::uint64_t* entries = nullptr;
  /// Per slot, the number of its line plus one. Zero while one thread has exclusive use of the
  /// slot.
  std::uint32_t* owners = nullptr;
  CacheHands* hands = nullptr;
  std::uint32_t slots = 0;
  /// The number of probationary slots, which come first. There is at least one slot of each kind.
  std::uint32_t probation_slots = 0;
};

/// The atomic operations on the table. Tests replace this policy with a model of the memory.
struct DeviceAtomics {
  template <class Word>
  SLUICE_FUNCTION static Word load(const Word* word) {
    return load_relaxed(word);
  }
  SLUICE_FUNCTION static std::uint64_t acquire(const std::uint64_t* word) {
    return load_acquire(word);
  }
  SLUICE_FUNCTION static void release(std::uint64_t* word, std::uint64_t value) {
    store_release(word, value);
  }
  SLUICE_FUNCTION static void release(std::uint32_t* word, std::uint32_t value) {
    store_release<Scope::device>(word, value);
  }
  template <class Word>
  SLUICE_FUNCTION static bool replace(Word* word, Word expected, Word desired) {
    return compare_exchange(word, expected, desired) == expected;
  }
  SLUICE_FUNCTION static std::uint32_t count(std::uint32_t* word) { return fetch_add(word, 1); }
  SLUICE_FUNCTION static std::uint32_t turn(std::uint32_t* hand, std::uint32_t places) {
    return fetch_add(hand, 1) % places;
  }
};

/// A slot that one thread has exclusive use of, from `claim` until `publish`.
struct SlotClaim {
  SLUICE_FUNCTION explicit operator bool() const { return slot != no_slot; }

  std::uint32_t slot = no_slot;
  std::uint32_t stamp = 0;
  bool has_evicted = false;
};

template <class Atomics = DeviceAtomics>
class LineTable {
 public:
  SLUICE_FUNCTION explicit LineTable(const LineTableMemory& memory) : memory_(memory) {}

  /// Loads a line's entry. Acquire: if the line is present, its bytes are visible afterwards.
  SLUICE_FUNCTION LineEntry look(std::uint32_t line) const {
    return {Atomics::acquire(entry_of(line))};
  }

  /// Returns whether the bytes that were copied from the slot of `seen` belong to `line`, and
  /// counts the hit. The caller must call `order_loads` between the copy and this function.
  SLUICE_FUNCTION bool confirm(std::uint32_t line, LineEntry seen) const {
    const LineEntry now{Atomics::load(entry_of(line))};
    if ((now.word ^ seen.word) > LineEntry::max_hits) return false;
    if (now.hits() < LineEntry::max_hits) Atomics::replace(entry_of(line), now.word, now.word + 1);
    return true;
  }

  /// Claims both a missing line and a slot for it, or neither. The caller must call
  /// `order_accesses` before its first store to the slot. A prefetched line takes the next main
  /// slot.
  SLUICE_FUNCTION SlotClaim claim(std::uint32_t line, LineEntry seen, bool is_prefetch) const {
    const std::uint64_t loading = LineEntry::of(LineEntry::loading).word;
    if (!Atomics::replace(entry_of(line), seen.word, loading)) return {};
    const std::uint32_t now = Atomics::load(&memory_.hands->fills);
    const bool was_evicted_recently =
        seen.state() == LineEntry::evicted_from_probation && now - seen.stamp() <= memory_.slots;
    SlotClaim taken{take_unused()};
    if (!taken) {
      taken.slot = is_prefetch || was_evicted_recently ? evict_from_main(!is_prefetch)
                                                       : evict_from_probation(now);
      taken.has_evicted = true;
    }
    if (taken) {
      taken.stamp = Atomics::count(&memory_.hands->fills);
    } else {
      Atomics::release(entry_of(line), seen.word);
    }
    return taken;
  }

  /// Marks the line as present in its slot.
  SLUICE_FUNCTION void publish(std::uint32_t line, SlotClaim taken) const {
    // Hits do not matter in a probationary slot. A saturated count keeps them from writing to the
    // entry.
    const std::uint32_t hits = taken.slot < memory_.probation_slots ? LineEntry::max_hits : 0;
    // Release: the bytes are visible before the entry, and the entry before the slot can be
    // evicted.
    Atomics::release(entry_of(line),
                     LineEntry::of(LineEntry::present, taken.stamp, taken.slot, hits).word);
    Atomics::release(memory_.owners + taken.slot, line + 1);
  }

 private:
  /// The number of slots to try for an eviction. It is small because the thread holds a ring.
  SLUICE_FUNCTION static std::uint32_t tries_among(std::uint32_t slots) {
    return slots < 8 ? slots : 8;
  }

  SLUICE_FUNCTION std::uint64_t* entry_of(std::uint32_t line) const {
    return memory_.entries + line;
  }

  /// Takes a slot that has never been used. Main slots are taken first, in their eviction order.
  SLUICE_FUNCTION std::uint32_t take_unused() const {
    if (Atomics::load(&memory_.hands->used) >= memory_.slots) return no_slot;
    const std::uint32_t before = Atomics::count(&memory_.hands->used);
    return before < memory_.slots ? (memory_.probation_slots + before) % memory_.slots : no_slot;
  }

  SLUICE_FUNCTION bool evict(std::uint32_t slot, std::uint32_t owner, LineEntry afterwards) const {
    if (owner == 0 || !Atomics::replace(memory_.owners + slot, owner, 0U)) return false;
    Atomics::release(entry_of(owner - 1), afterwards.word);
    return true;
  }

  SLUICE_FUNCTION std::uint32_t evict_from_probation(std::uint32_t now) const {
    for (std::uint32_t left = tries_among(memory_.probation_slots); left > 0; --left) {
      const std::uint32_t slot = Atomics::turn(&memory_.hands->probation, memory_.probation_slots);
      if (evict(slot, Atomics::load(memory_.owners + slot),
                LineEntry::of(LineEntry::evicted_from_probation, now)))
        return slot;
    }
    return no_slot;
  }

  SLUICE_FUNCTION std::uint32_t evict_from_main(bool spares_hit_lines) const {
    const std::uint32_t main_slots = memory_.slots - memory_.probation_slots;
    for (std::uint32_t left = tries_among(main_slots); left > 0; --left) {
      const std::uint32_t slot =
          memory_.probation_slots + Atomics::turn(&memory_.hands->main, main_slots);
      const std::uint32_t owner = Atomics::load(memory_.owners + slot);
      if (owner != 0 && spares_hit_lines && left > 1 && decrement_hits(owner - 1)) continue;
      if (evict(slot, owner, {})) return slot;
    }
    return no_slot;
  }

  /// Decrements a line's count of hits. Returns false if the count was already zero.
  SLUICE_FUNCTION bool decrement_hits(std::uint32_t line) const {
    const LineEntry entry{Atomics::load(entry_of(line))};
    if (entry.hits() == 0) return false;
    Atomics::replace(entry_of(line), entry.word, entry.word - 1);
    return true;
  }

  const LineTableMemory& memory_;
};

}  // namespace sluice::detail
