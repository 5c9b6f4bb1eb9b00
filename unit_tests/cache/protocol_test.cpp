// Runs the real `LineTable` through every interleaving of a few threads, one memory access at a
// time. The model's memory is sequentially consistent, so the test checks the protocol and not its
// fences.

#include <gtest/gtest.h>

#include <array>
#include <optional>
#include <unordered_map>
#include <vector>

#include <sluice/cache/line_table.hpp>

namespace sluice::test {
namespace {

using detail::LineEntry;

struct Lookup {
  std::uint32_t line;
  bool is_foreseen = false;
};

struct Scenario {
  std::uint32_t slots;
  /// Lookups that one thread performs before the interleaved threads start.
  std::vector<Lookup> before;
  std::vector<std::vector<Lookup>> threads;
};

enum class Flaw { none, copies_are_not_confirmed, fills_share_a_stamp, slots_are_not_locked };

struct ModelMemory {
  std::array<std::uint64_t, 5> entries{};
  std::array<std::uint32_t, 3> owners{};
  /// The line that each slot holds.
  std::array<std::uint32_t, 3> contents{};
  detail::CacheHands hands;
};

/// A thread's state is the list of values that its accesses have returned since it last began its
/// lookup. To take a step, the model replays the thread with those values and performs one more
/// access. Any later access has no effect and returns 0.
struct ModelWords {
  static inline std::vector<std::uint64_t>* answers;
  static inline std::size_t asked;
  static inline std::size_t known;
  static inline Flaw flaw;

  template <class Access>
  static std::uint64_t step(const Access& access) {
    const std::size_t number = asked++;
    if (number == known) answers->push_back(access());
    return number <= known ? (*answers)[number] : 0;
  }

  template <class Word>
  static Word load(const Word* word) {
    return static_cast<Word>(step([&] { return *word; }));
  }
  static std::uint64_t acquire(const std::uint64_t* word) { return load(word); }
  template <class Word>
  static void release(Word* word, Word value) {
    step([&] { return *word = value; });
  }
  template <class Word>
  static bool replace(Word* word, Word expected, Word desired) {
    const bool is_blind = flaw == Flaw::slots_are_not_locked && sizeof(Word) == 4;
    return step([&] {
             if (*word != expected && !is_blind) return false;
             *word = desired;
             return true;
           }) != 0;
  }
  static std::uint32_t count(std::uint32_t* word) {
    return static_cast<std::uint32_t>(step([&] { return (*word)++; }));
  }
  static std::uint32_t turn(std::uint32_t* hand, std::uint32_t places) {
    return static_cast<std::uint32_t>(
        step([&] { return std::exchange(*hand, (*hand + 1) % places); }));
  }
};

class Model {
 public:
  Model(Scenario scenario, Flaw flaw) : scenario_(std::move(scenario)) {
    ModelWords::flaw = flaw;
    World start;
    for (const Lookup lookup : scenario_.before) {
      for (Thread alone; alone.done == 0;) advance(start.memory, alone, lookup);
    }
    start.threads.resize(scenario_.threads.size());
    explore(start);
  }

  [[nodiscard]] std::size_t states() const { return sources_.size(); }

  /// Whether every state can reach a state in which all threads have ended.
  [[nodiscard]] bool can_always_end() const {
    std::vector<bool> can_end(states());
    std::vector<std::size_t> found = ends_;
    for (const std::size_t end : ends_) can_end[end] = true;
    for (std::size_t next = 0; next < found.size(); ++next) {
      for (const std::size_t source : sources_[found[next]]) {
        if (!can_end[source]) found.push_back(source);
        can_end[source] = true;
      }
    }
    return found.size() == states();
  }

  bool has_served_wrong_bytes = false;
  bool has_ended_in_disorder = false;

 private:
  struct Thread {
    std::size_t done = 0;
    std::vector<std::uint64_t> answers;
  };
  struct World {
    ModelMemory memory;
    std::vector<Thread> threads;

    [[nodiscard]] std::string key() const {
      std::string text(reinterpret_cast<const char*>(&memory), sizeof memory);
      for (const Thread& thread : threads) {
        text += {static_cast<char>(thread.done), static_cast<char>(thread.answers.size())};
        text.append(reinterpret_cast<const char*>(thread.answers.data()),
                    thread.answers.size() * 8);
      }
      return text;
    }
  };

  /// Models one iteration of `CacheMiss::serve`. Returns the bytes, if the lookup got any.
  std::optional<std::uint32_t> try_lookup(ModelMemory& memory, Lookup lookup) const {
    const detail::LineTableMemory pointers{memory.entries.data(), memory.owners.data(),
                                           &memory.hands, scenario_.slots, 1};
    const detail::LineTable<ModelWords> table(pointers);
    const LineEntry entry = table.look(lookup.line);
    if (entry.is_present()) {
      const std::uint32_t bytes = ModelWords::load(memory.contents.data() + entry.slot());
      if (ModelWords::flaw == Flaw::copies_are_not_confirmed) return bytes;
      return table.confirm(lookup.line, entry) ? std::optional(bytes) : std::nullopt;
    }
    if (!entry.is_missing()) return std::nullopt;
    detail::SlotClaim claim = table.claim(lookup.line, entry, lookup.is_foreseen);
    if (!claim) return std::nullopt;
    if (ModelWords::flaw == Flaw::fills_share_a_stamp) claim.stamp = 0;
    std::uint32_t* slot = memory.contents.data() + claim.slot;
    constexpr std::uint32_t half_written = 99;
    ModelWords::release(slot, half_written);
    ModelWords::release(slot, lookup.line);
    const std::uint32_t bytes = ModelWords::load(slot);
    table.publish(lookup.line, claim);
    return bytes;
  }

  void advance(ModelMemory& memory, Thread& thread, Lookup lookup) {
    ModelWords::answers = &thread.answers;
    ModelWords::known = thread.answers.size();
    ModelWords::asked = 0;
    const std::optional<std::uint32_t> bytes = try_lookup(memory, lookup);
    if (ModelWords::asked > thread.answers.size()) return;
    thread.answers.clear();
    if (!bytes) return;
    has_served_wrong_bytes |= *bytes != lookup.line;
    ++thread.done;
  }

  /// Whether no line or slot is still claimed or leaked, and lines and slots refer to each other.
  [[nodiscard]] bool is_in_order(const ModelMemory& memory) const {
    std::uint32_t present = 0;
    for (std::uint32_t line = 0; line < memory.entries.size(); ++line) {
      const LineEntry entry{memory.entries.at(line)};
      if (entry.is_missing()) continue;
      if (!entry.is_present() || memory.owners.at(entry.slot()) != line + 1 ||
          memory.contents.at(entry.slot()) != line)
        return false;
      ++present;
    }
    return present == std::min(memory.hands.used, scenario_.slots);
  }

  void explore(const World& start) {
    std::unordered_map<std::string, std::size_t> numbers{{start.key(), 0}};
    sources_.emplace_back();
    std::vector<std::pair<World, std::size_t>> open{{start, 0}};
    while (!open.empty() && !has_served_wrong_bytes) {
      const auto [world, number] = std::move(open.back());
      open.pop_back();
      bool has_ended = true;
      for (std::size_t index = 0; index < world.threads.size(); ++index) {
        const std::vector<Lookup>& lookups = scenario_.threads[index];
        if (world.threads[index].done == lookups.size()) continue;
        has_ended = false;
        World next = world;
        advance(next.memory, next.threads[index], lookups[next.threads[index].done]);
        const auto [place, is_new] = numbers.try_emplace(next.key(), sources_.size());
        if (is_new) {
          sources_.emplace_back();
          open.emplace_back(std::move(next), place->second);
        }
        sources_[place->second].push_back(number);
      }
      if (!has_ended) continue;
      ends_.push_back(number);
      has_ended_in_disorder |= !is_in_order(world.memory);
    }
  }

  Scenario scenario_;
  /// The predecessors of each state.
  std::vector<std::vector<std::size_t>> sources_;
  std::vector<std::size_t> ends_;
};

/// With two slots, these lookups leave line 0 in the main slot and line 2 in the trial slot. Line 1
/// has been evicted from the trial slot.
const std::vector<Lookup> filling{{0}, {1}, {2}};
/// While one thread copies line 0, the line is evicted and then returns to the same slot.
const Scenario a_line_comes_back{2, filling, {{{0}}, {{1}, {0, true}}}};
const Scenario two_evict_one_slot{2, filling, {{{3}}, {{4}}, {{2}}}};

TEST(LineProtocol, ServesOnlyTheLinesOwnBytesAndAlwaysEnds) {
  const std::vector<Scenario> scenarios{
      a_line_comes_back,
      two_evict_one_slot,
      {2, {}, {{{0}}, {{0}}, {{0}}}},
      {2, {}, {{{0}}, {{1}}, {{2}}}},
      {2, filling, {{{1}}, {{1}}, {{0}}}},
      {2, filling, {{{1}, {2}, {0}}, {{3}, {2, true}, {1}}}},
      // Two main slots hold recently used lines, which the clock algorithm has to age.
      {3, {{0}, {1}, {2}, {3}, {0}, {1}}, {{{2}}, {{4, true}}, {{0}}}},
      {3, {{0}, {1}, {2}, {3}, {4}, {0}, {1}}, {{{2}, {0}}, {{3}, {1}}}}};
  for (const Scenario& scenario : scenarios) {
    const Model model(scenario, Flaw::none);
    std::printf("%zu states\n", model.states());
    EXPECT_FALSE(model.has_served_wrong_bytes);
    EXPECT_FALSE(model.has_ended_in_disorder);
    EXPECT_TRUE(model.can_always_end());
  }
}

TEST(LineProtocol, TheModelFindsPlantedFlaws) {
  EXPECT_TRUE(Model(a_line_comes_back, Flaw::copies_are_not_confirmed).has_served_wrong_bytes);
  EXPECT_TRUE(Model(a_line_comes_back, Flaw::fills_share_a_stamp).has_served_wrong_bytes);
  EXPECT_TRUE(Model(two_evict_one_slot, Flaw::slots_are_not_locked).has_served_wrong_bytes);
}

}  // namespace
}  // namespace sluice::test
