#pragma once

// Which line of a stored array lies in which slot of a cache, and the steps by which one thread
// changes that. No step waits.
//
// A reader holds nothing. It looks at the line's entry, copies from the slot, and keeps the copy
// only if the entry is still the same. So a hit writes nothing that other threads read.
//
// Eviction is 2Q. A line that is missed goes into one of the few trial slots, which are reused in
// turn, however often it is hit there. Only a line that is missed again soon after goes into a main
// slot, where a clock spares those that are hit. A scan therefore passes through the trial slots.

#include <cstdint>

#include <sluice/kernel/primitives.hpp>

namespace sluice::detail {

inline constexpr std::uint32_t most_cache_slots = 1U << 28;
inline constexpr std::uint32_t no_slot = 0xffffffff;

/// From the top: 32 bits of a stamp, 28 of a slot, 2 of a state and 2 of heat.
struct LineEntry {
  enum State : std::uint32_t { absent, evicted_on_trial, loading, present };
  static constexpr std::uint32_t most_heat = 3;

  SLUICE_FUNCTION static LineEntry of(State state, std::uint32_t stamp = 0, std::uint32_t slot = 0,
                                      std::uint32_t heat = 0) {
    return {std::uint64_t{stamp} << 32 | slot << 4 | state << 2 | heat};
  }

  /// The number of the fill that brought the line in, or that evicted it.
  SLUICE_FUNCTION std::uint32_t stamp() const { return static_cast<std::uint32_t>(word >> 32); }
  SLUICE_FUNCTION std::uint32_t slot() const { return static_cast<std::uint32_t>(word) >> 4; }
  SLUICE_FUNCTION State state() const { return static_cast<State>(word >> 2 & 3); }
  SLUICE_FUNCTION std::uint32_t heat() const { return word & most_heat; }
  SLUICE_FUNCTION bool is_present() const { return state() == present; }
  SLUICE_FUNCTION bool is_missing() const { return state() < loading; }

  std::uint64_t word = 0;
};

/// They only count up.
struct CacheHands {
  std::uint32_t fills = 0;
  /// The slots that have ever been used.
  std::uint32_t used = 0;
  std::uint32_t trial = 0;
  std::uint32_t main = 0;
};

/// All zeros is an empty cache.
struct LineTableMemory {
  /// A `LineEntry` for each line of the array.
  std::uint64_t* entries = nullptr;
  /// For each slot, its line plus one. It is zero while one thread has the slot to itself.
  std::uint32_t* owners = nullptr;
  CacheHands* hands = nullptr;
  std::uint32_t slots = 0;
  /// They come first. There is at least one of each kind.
  std::uint32_t trial_slots = 0;
};

/// Every access of the table goes through this, so that a model can stand in for it.
struct DeviceWords {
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

/// A slot that one thread has to itself, from `claim` to `publish`.
struct SlotClaim {
  SLUICE_FUNCTION explicit operator bool() const { return slot != no_slot; }

  std::uint32_t slot = no_slot;
  std::uint32_t stamp = 0;
  bool has_evicted = false;
};

template <class Words = DeviceWords>
class LineTable {
 public:
  SLUICE_FUNCTION explicit LineTable(const LineTableMemory& memory) : memory_(memory) {}

  /// Acquire: a present line's bytes come before the copy from its slot.
  SLUICE_FUNCTION LineEntry look(std::uint32_t line) const {
    return {Words::acquire(entry_of(line))};
  }

  /// Whether what was copied from the slot of `seen` is that line. `order_loads` must stand
  /// between the copy and this.
  SLUICE_FUNCTION bool confirm(std::uint32_t line, LineEntry seen) const {
    const LineEntry now{Words::load(entry_of(line))};
    if ((now.word ^ seen.word) > LineEntry::most_heat) return false;
    if (now.heat() < LineEntry::most_heat) Words::replace(entry_of(line), now.word, now.word + 1);
    return true;
  }

  /// Takes a missing line and a slot for it, or neither. `order_accesses` must stand between this
  /// and the first store to the slot. A line that is `foreseen` takes the next main slot.
  SLUICE_FUNCTION SlotClaim claim(std::uint32_t line, LineEntry seen, bool foreseen) const {
    const std::uint64_t loading = LineEntry::of(LineEntry::loading).word;
    if (!Words::replace(entry_of(line), seen.word, loading)) return {};
    const std::uint32_t now = Words::load(&memory_.hands->fills);
    const bool has_come_back =
        seen.state() == LineEntry::evicted_on_trial && now - seen.stamp() <= memory_.slots;
    SlotClaim taken{take_unused()};
    if (!taken) {
      taken.slot = foreseen || has_come_back ? evict_from_main(!foreseen) : evict_from_trial(now);
      taken.has_evicted = true;
    }
    if (taken) {
      taken.stamp = Words::count(&memory_.hands->fills);
    } else {
      Words::release(entry_of(line), seen.word);
    }
    return taken;
  }

  /// The slot holds the line now.
  SLUICE_FUNCTION void publish(std::uint32_t line, SlotClaim taken) const {
    // Heat decides nothing on trial, and a hit leaves an entry with the most of it alone.
    const std::uint32_t heat = taken.slot < memory_.trial_slots ? LineEntry::most_heat : 0;
    // Release: the bytes come before the entry, and the entry before whoever evicts it.
    Words::release(entry_of(line),
                   LineEntry::of(LineEntry::present, taken.stamp, taken.slot, heat).word);
    Words::release(memory_.owners + taken.slot, line + 1);
  }

 private:
  /// The thread holds a ring meanwhile, so it does not search for long.
  SLUICE_FUNCTION static std::uint32_t tries_among(std::uint32_t slots) {
    return slots < 8 ? slots : 8;
  }

  SLUICE_FUNCTION std::uint64_t* entry_of(std::uint32_t line) const {
    return memory_.entries + line;
  }

  /// The main slots go first, in the order in which they will be evicted.
  SLUICE_FUNCTION std::uint32_t take_unused() const {
    if (Words::load(&memory_.hands->used) >= memory_.slots) return no_slot;
    const std::uint32_t before = Words::count(&memory_.hands->used);
    return before < memory_.slots ? (memory_.trial_slots + before) % memory_.slots : no_slot;
  }

  SLUICE_FUNCTION bool evict(std::uint32_t slot, std::uint32_t owner, LineEntry afterwards) const {
    if (owner == 0 || !Words::replace(memory_.owners + slot, owner, 0U)) return false;
    Words::release(entry_of(owner - 1), afterwards.word);
    return true;
  }

  SLUICE_FUNCTION std::uint32_t evict_from_trial(std::uint32_t now) const {
    for (std::uint32_t left = tries_among(memory_.trial_slots); left > 0; --left) {
      const std::uint32_t slot = Words::turn(&memory_.hands->trial, memory_.trial_slots);
      if (evict(slot, Words::load(memory_.owners + slot),
                LineEntry::of(LineEntry::evicted_on_trial, now)))
        return slot;
    }
    return no_slot;
  }

  SLUICE_FUNCTION std::uint32_t evict_from_main(bool spares_warm_lines) const {
    const std::uint32_t main_slots = memory_.slots - memory_.trial_slots;
    for (std::uint32_t left = tries_among(main_slots); left > 0; --left) {
      const std::uint32_t slot =
          memory_.trial_slots + Words::turn(&memory_.hands->main, main_slots);
      const std::uint32_t owner = Words::load(memory_.owners + slot);
      if (owner != 0 && spares_warm_lines && left > 1 && cool(owner - 1)) continue;
      if (evict(slot, owner, {})) return slot;
    }
    return no_slot;
  }

  /// False if the line was cold already.
  SLUICE_FUNCTION bool cool(std::uint32_t line) const {
    const LineEntry entry{Words::load(entry_of(line))};
    if (entry.heat() == 0) return false;
    Words::replace(entry_of(line), entry.word, entry.word - 1);
    return true;
  }

  const LineTableMemory& memory_;
};

}  // namespace sluice::detail
